//! Augmentations through the command. Their kernels' own tests measure each effect in detail.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use serde_json::{Value, json};
use wavefeed_udfs::{FUNCTIONS, Group};

use crate::support::{Scratch, noise, tone, wav};

const RATE: u32 = 8000;

/// A scratch folder with these clips in `in/`.
fn corpus(clips: &[(&str, Vec<f32>)]) -> Scratch {
    let scratch = Scratch::new();
    for (name, samples) in clips {
        scratch.write(&format!("in/{name}.wav"), wav(RATE, 1, samples));
    }
    scratch
}

/// The rows of a select list in which `x` is each clip, in the order of their names.
fn select(scratch: &Scratch, columns: &str) -> Vec<Value> {
    let clips = "SELECT id, audio, decode_audio(audio) AS x FROM manifest";
    scratch.sql("in", &format!("SELECT id, {columns} FROM ({clips}) ORDER BY id"))
}

/// Every number in nested lists. JSON has null for what is not finite.
#[track_caller]
fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().expect("a finite number")],
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    let found = numbers(found);
    assert!(!found.is_empty());
    assert!(found.iter().all(|x| (x - expected).abs() <= tolerance), "{found:?} for {expected}");
}

/// Ten harmonics of a pitch that is given for each time.
fn voice(seconds: f64, pitch: impl Fn(f64) -> f64) -> Vec<f32> {
    let mut phase = 0.0;
    let sample = |n: u32| {
        phase += TAU * pitch(f64::from(n) / f64::from(RATE)) / f64::from(RATE);
        (1..=10).map(f64::from).map(|k| 0.2 / k * (k * phase).cos()).sum::<f64>() as f32
    };
    (0..(seconds * f64::from(RATE)) as u32).map(sample).collect()
}

/// Widening its range in hertz asks for a negative pitch, on which Praat never returns.
fn falling_voice() -> Vec<f32> {
    voice(0.5, |time| 300.0 - 220.0 * ((time - 0.3) / 0.15).clamp(0.0, 1.0))
}

#[test]
fn every_function_of_sound_is_finite_on_awkward_clips() {
    let scratch = corpus(&[
        ("silence", vec![0.0; 1000]),
        ("dc", vec![0.5; 1000]),
        ("one-sample", vec![0.5]),
        ("falling", falling_voice()),
    ]);
    let examples = FUNCTIONS.iter().filter_map(|function| match function.group {
        Group::Shape | Group::Features | Group::Augment | Group::Store => {
            Some(format!("to_list({})", function.example))
        }
        // Silence rightly has no spans.
        Group::Measure if function.name != "sound_spans" => Some(function.example.to_owned()),
        _ => None,
    });
    let extremes = [
        "pitch_shift(x, 24, 4, 2)",
        "pitch_shift(x, -24, 4, 0.5)",
        "pitch_shift(x, 0, 1.5)",
        "time_stretch(x, 10)",
        "speed(x, 10)",
        "equalize(x, max_gain_db => 60)",
        "add_noise(x, x, -120)",
        "add_noise(log_mel(x), log_mel(x), -120)",
        "add_noise(spectrogram(x), spectrogram(x), 120)",
        "reverb(x, x)",
    ];
    let calls: Vec<_> = examples.chain(extremes.map(|call| format!("to_list({call})"))).collect();
    let columns: Vec<_> =
        calls.iter().enumerate().map(|(n, call)| format!("{call} AS c{n}")).collect();
    let rows = select(&scratch, &columns.join(", "));
    assert_eq!(rows.len(), 4);
    for (row, (n, call)) in
        rows.iter().flat_map(|row| calls.iter().enumerate().map(move |call| (row, call)))
    {
        let text = row[format!("c{n}")].to_string();
        assert!(text != "[]" && !text.contains("null"), "{call} on {}: {text}", row["id"]);
    }
}

#[test]
fn each_call_has_its_effect() {
    let scratch = corpus(&[("voice", voice(1.0, |_| 200.0))]);
    let middle_pitch = |call: &str| format!("to_list(crop(pitch({call}), 10, at => 15))");
    let cases = [
        ("rms_db(gain(x, -6)) - rms_db(x)".into(), -6.0, 0.001),
        ("rms_db(white_noise(crop(shift(x, 8000), 4000), -30))".into(), -30.0, 0.3),
        ("peak(crop(shift(x, seconds => 0.25), 2000, at => 0))".into(), 0.0, 0.0),
        ("peak(crop(shift(x, seconds => -0.25), 2000, at => 6000))".into(), 0.0, 0.0),
        ("rms_db(add_noise(x, white_noise(gain(x, -120), -20), 0)) - rms_db(x)".into(), 3.0, 0.2),
        ("rms_db(equalize(x, 3990, -9, shape => 'low_shelf')) - rms_db(x)".into(), -9.0, 0.01),
        ("frames(speed(x, 1.25))".into(), 6400.0, 0.0),
        ("frames(time_stretch(x, 0.8))".into(), 10_000.0, 0.0),
        ("frames(yingram(x))".into(), 24.0, 0.0),
        (middle_pitch("x"), 200.0, 0.5),
        (middle_pitch("speed(x, 1.25)"), 250.0, 0.5),
        (middle_pitch("time_stretch(x, 0.8)"), 200.0, 0.5),
        (middle_pitch("pitch_shift(x, -7)"), 133.5, 0.5),
        (middle_pitch("formant_shift(x, 1.2)"), 200.0, 0.5),
        (middle_pitch("speed(time_stretch(x, 1 / 1.5), 1.5)"), 300.0, 1.0),
    ];
    let columns: Vec<_> = (cases.iter().enumerate())
        .map(|(n, (call, ..)): (_, &(String, _, _))| format!("{call} AS c{n}"))
        .collect();
    let row = &select(&scratch, &columns.join(", "))[0];
    for (n, (_, expected, tolerance)) in cases.into_iter().enumerate() {
        assert_near(&row[format!("c{n}")], expected, tolerance);
    }
}

#[test]
fn pitch_lies_on_the_frames_of_log_mel() {
    let scratch = corpus(&[("late", [vec![0.0; 4003], voice(0.5, |_| 200.0)].concat())]);
    for grid in ["hop => 80", "preset => 'kaldi'", "n_fft => 1024, hop => 100, center => false"] {
        let columns =
            format!("to_list(pitch(x, {grid})) AS f0, frames(log_mel(x, {grid})) AS frames");
        let row = &select(&scratch, &columns)[0];
        let pitches = numbers(&row["f0"]);
        assert_eq!(json!(pitches.len()), row["frames"], "{grid}");
        let onset = pitches.iter().position(|&pitch| pitch > 0.0).unwrap();
        assert!(onset.abs_diff(pitches.len() / 2) <= 1, "{grid}: {onset} of {}", pitches.len());
    }
}

#[test]
fn silent_noise_and_a_silent_room_leave_the_clip_as_it_is() {
    let scratch = corpus(&[("tone", tone(440.0, RATE, 500))]);
    let quiet = scratch.write("quiet.wav", wav(44_100, 2, &[0.0; 20_000]));
    let quiet = format!("decode_audio('{}')", quiet.display());
    let columns = format!(
        "to_list(x) AS x, to_list(add_noise(x, {quiet})) AS noisy, to_list(reverb(x, {quiet})) AS wet"
    );
    let row = &select(&scratch, &columns)[0];
    assert_eq!((&row["noisy"], &row["wet"]), (&row["x"], &row["x"]));
}

#[test]
fn a_silent_excerpt_of_noise_is_drawn_again() {
    let names: Vec<_> = (0..16).map(|n| n.to_string()).collect();
    let clips: Vec<_> = names.iter().map(|name| (name.as_str(), tone(440.0, RATE, 400))).collect();
    let scratch = corpus(&clips);
    // Four excerpts in ten are silent, and eight in a row are for one clip in 1,500.
    scratch.write("noise/bark.wav", wav(RATE, 1, &[noise(1, 6000), vec![0.0; 4400]].concat()));
    let query =
        "SELECT rms_db(add_noise(decode_audio(audio), pick('noise'), -20)) AS level FROM manifest";
    let rows = scratch.sql_with("in", query, &["--table", "noise=noise"]);
    assert_eq!(rows.len(), 16);
    for row in rows {
        assert_near(&row["level"], -9.03 + 20.04, 0.2);
    }
}

#[test]
fn a_picked_sound_that_was_converted_for_an_earlier_call_gives_the_same_result() {
    let scratch = Scratch::new();
    for (n, (rate, channels)) in (0..).zip([(8000, 1), (8000, 2), (11_025, 1)].repeat(4)) {
        scratch.write(&format!("in/{n}.wav"), wav(rate, channels, &noise(n, 600)));
    }
    for (n, (rate, channels)) in (0..).zip([(44_100, 2), (44_100, 2), (8000, 3)]) {
        scratch.write(&format!("sounds/{n}.wav"), wav(rate, channels, &noise(20 + n, 600)));
    }
    // The result of a call is never taken from the cache.
    let [cached, fresh] = ["pick('sounds', draw => 'p')", "gain(pick('sounds', draw => 'p'), 0)"].map(|sound| {
        let query = format!(
            "SELECT to_list(add_noise(x, {sound}, draw => 'n'), 2) AS noisy, to_list(reverb(x, {sound}), 2) AS wet \
             FROM (SELECT id, decode_audio(audio) AS x FROM manifest) ORDER BY id"
        );
        scratch.sql_with("in", &query, &["--table", "sounds=sounds"])
    });
    assert_eq!(cached.len(), 12);
    assert!(cached == fresh);
}

#[test]
fn a_picked_sound_is_cropped_apart_from_its_row_and_a_mix_is_not() {
    // A sample of the ramp says where it stands.
    let ramp: Vec<_> = (0..64u8).map(|n| f32::from(n) / 64.0).collect();
    let names: Vec<_> = (0..12).map(|n| n.to_string()).collect();
    let clips: Vec<_> = names.iter().map(|name| (name.as_str(), ramp.clone())).collect();
    let scratch = corpus(&clips);
    let query = "SELECT id, peak(crop(x, 1)) AS own, peak(crop(add_noise(x, other, 120), 1)) AS mixed, \
                 peak(crop(other, 1)) AS picked, peak(crop(mono(other), 1)) AS again, \
                 peak(crop(choice(pick('ramps'), pick('ramps')), 1)) AS second \
                 FROM (SELECT id, decode_audio(audio) AS x, pick('ramps') AS other FROM manifest)";
    scratch.build(&["in", "data.lance", "--sql", query, "--table", "ramps=in"]);
    let rows = scratch.sql("data.lance", "SELECT * FROM clips");
    let start = |row: &Value, name: &str| (numbers(&row[name])[0] * 64.0).round();
    let alike = |a, b| rows.iter().filter(|row| start(row, a) == start(row, b)).count();
    assert_eq!([alike("own", "mixed"), alike("picked", "again")], [12, 12]);
    assert!(alike("own", "picked") + alike("own", "second") + alike("picked", "second") < 4);
}

#[test]
fn a_bad_file_among_those_to_pick_stops_a_build_or_a_feed_at_its_start() {
    let scratch = corpus(&[("tone", tone(440.0, RATE, 400))]);
    for name in ["a", "b", "c"] {
        scratch.write(&format!("noise/{name}.wav"), wav(RATE, 1, &noise(1, 400)));
    }
    let seldom = |x: &str, table: &str| {
        format!(
            "SELECT id, CASE WHEN chance(1e-9) THEN pick('noise') ELSE {x} END AS x FROM {table}"
        )
    };
    let recipe = seldom("decode_audio(audio)", "manifest");
    let build = ["build", "in", "data.lance", "--sql", &recipe, "--table", "noise=noise"];
    scratch.run(&build).ok();

    scratch.write("noise/b.wav", "");
    let feed = ["bench", "data.lance", "--sql", &seldom("x", "clips"), "--batch-size", "1"];
    scratch.run(&build).fails_with(&["1 of the files in the table noise", "b.wav", "empty"]);
    scratch.run(&feed).fails_with(&["pick: ", "b.wav has changed since version 1"]);
}

#[test]
fn draws_differ_by_row_column_and_seed_and_not_by_threads() {
    let scratch = corpus(&["a", "b", "c"].map(|name| (name, noise(1, 2000))));
    let recipe = "SELECT id, white_noise(x) AS a, white_noise(x) AS b, equalize(x) AS c, \
                  add_noise(x, speed(x, 0.1)) AS d, spec_augment(log_mel(x), 9, 5, 0) AS e \
                  FROM (SELECT id, decode_audio(audio) AS x FROM manifest)";
    let cells = |dataset: &str, seed: &str, threads: &str| -> Vec<String> {
        scratch.build(&["in", dataset, "--sql", recipe, "--seed", seed, "--threads", threads]);
        let lists = ["a", "b", "c", "d", "e"].map(|name| format!("to_list({name}) AS {name}"));
        let rows =
            scratch.sql(dataset, &format!("SELECT {} FROM clips ORDER BY id", lists.join(", ")));
        rows.iter()
            .flat_map(|row| row.as_object().unwrap().values())
            .map(Value::to_string)
            .collect()
    };
    let first = cells("one.lance", "1", "1");
    assert!(first == cells("again.lance", "1", "3"));
    let distinct: BTreeSet<_> = first.into_iter().chain(cells("other.lance", "2", "1")).collect();
    assert_eq!(distinct.len(), 2 * 3 * 5);
}

#[test]
fn a_wrong_argument_is_told_what_it_may_be() {
    let scratch = corpus(&[("tone", tone(440.0, RATE, 4000))]);
    for (call, remedy) in [
        ("speed(x, 0)", "from 0.1 to 10"),
        ("time_stretch(x, frames(x))", "from 0.1 to 10"),
        ("pitch_shift(x, 25)", "from -24 to 24"),
        ("formant_shift(x, -1)", "from 0.5 to 2"),
        ("equalize(x, 4000, 3)", "below 4000"),
        ("equalize(x, gain_db => 3)", "give `frequency` and `gain_db`"),
        ("shift(x, 1, seconds => 1)", "either `length`"),
        ("pitch(x, fmin => 700)", "above fmin"),
        ("yingram(x, window_length => 512)", "from 735 to"),
        ("spec_augment(x)", "call log_mel"),
        ("add_noise(log_mel(x), x)", "compute both with the same calls"),
        ("add_noise(mfcc(x), mfcc(x))", "add the noise to the waveform"),
    ] {
        let query =
            format!("SELECT {call} FROM (SELECT id, decode_audio(audio) AS x FROM manifest)");
        let function = call.split('(').next().unwrap();
        scratch.run(&["sql", "in", &query]).fails_with(&[function, remedy]);
    }
}

#[test]
fn the_asr_recipe_augments_three_copies_of_each_training_clip_and_no_other() {
    let scratch = corpus(&[("voice", [voice(0.5, |_| 150.0), vec![0.0; 4000]].concat())]);
    scratch.write("noise/hiss.wav", wav(44_100, 2, &noise(1, 30_000)));
    scratch.write("rooms/hall.wav", wav(48_000, 1, &[vec![0.9], noise(2, 20_000)].concat()));
    let clip = |n: usize| {
        let split = if n < 10 { "train" } else { "valid" };
        json!({"id": format!("c{n}"), "audio_filepath": "in/voice.wav", "text": "ah", "split": split})
    };
    scratch.write_jsonl("clips.jsonl", (0..14).map(clip));
    let tables = ["--table", "noise=noise", "--table", "rooms=rooms"];
    let report =
        scratch.build(&[&["clips.jsonl", "asr.lance", "--recipe", "asr"][..], &tables].concat());
    assert_eq!(report["rows"], 34);

    let copies =
        "SELECT id, text, frames(mel) AS frames FROM clips WHERE id LIKE 'c0%' ORDER BY id";
    let expected = [("c0", 98), ("c0#speed0.9", 109), ("c0#speed1.1", 89)]
        .map(|(id, frames)| json!({"id": id, "text": "ah", "frames": frames}));
    assert_eq!(scratch.sql("asr.lance", copies), expected);

    // The clip is silent at frame 65 and at its end. A room fills the first, and noise both.
    let query = "SELECT split, to_list(crop(mel, 1, at => 65)) AS early, \
                 to_list(crop(mel, 1, at => frames(mel) - 1)) AS late FROM clips";
    let heard = |row: &Value| ["early", "late"].map(|name| numbers(&row[name])[40] > 8.0);
    let rows = scratch.sql("asr.lance", query);
    let kinds = |split: &str| -> BTreeSet<_> {
        rows.iter().filter(|row| row["split"] == split).map(heard).collect()
    };
    assert_eq!(kinds("train"), [[false, false], [true, false], [true, true]].into());
    assert_eq!(kinds("valid"), [[false, false]].into());

    let speed =
        scratch.run(&["bench", "asr.lance", "--recipe", "asr", "--seconds", "0", "--json"]).json();
    assert_eq!(speed["rows"], 30);
}
