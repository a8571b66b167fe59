//! Lhotse's recordings, supervisions and cuts.

use serde_json::{Value, json};

use super::{RATE, build, clip, gzip, select, sounds, stereo, tar, try_reading, with_clips};
use crate::support::{Scratch, noise, tone, wav};

fn recording(sources: &[(&str, &[u32])]) -> Value {
    let sources: Vec<_> = sources
        .iter()
        .map(|(path, channels)| json!({ "type": "file", "channels": channels, "source": path }))
        .collect();
    json!({ "id": "r", "sources": sources, "sampling_rate": 8000, "num_samples": 720, "duration": 0.09 })
}

fn cut(recording: &Value, channel: &Value) -> Value {
    json!({ "id": "c", "start": 0.01, "duration": 0.05, "channel": channel, "supervisions": [], "recording": recording, "type": "MonoCut" })
}

#[test]
fn a_recordings_duration_describes_it_and_cuts_nothing() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("audio.json", format!("{:#}", json!([recording(&[("a.wav", &[0])])])));
    assert_eq!(
        select(&scratch, "audio.json", "id, duration, sampling_rate, frames(decode_audio(audio))"),
        json!([["r", 0.09, 8000, 800]])
    );
}

#[test]
fn supervisions_find_their_recordings_beside_them_or_among_the_sources() {
    let scratch = Scratch::new();
    scratch.write("a.wav", stereo(800));
    let recordings = recording(&[("a.wav", &[0, 1])]).to_string();
    let supervision = json!({ "id": "s", "recording_id": "r", "start": 0.01, "duration": 0.02, "channel": [1], "speaker": "007", "custom": { "k": 1 } });
    scratch.write("m/recordings.jsonl.gz", gzip(&recordings));
    scratch.write("m/supervisions.jsonl.gz", gzip(supervision.to_string()));
    assert_eq!(sounds(&scratch, "m/supervisions.jsonl.gz", "audio"), [&noise(2, 800)[80..240]]);
    assert_eq!(select(&scratch, "m", "id, speaker, custom"), json!([["s", "007", { "k": 1 }]]));

    try_reading(&scratch, "turns.jsonl", supervision.to_string())
        .fails_with(&["turns.jsonl", "recordings"]);
    scratch.write("audio.jsonl", recordings);
    assert_eq!(build(&scratch, &["audio.jsonl", "turns.jsonl"]).0, json!([["s", 160]]));
}

#[test]
fn a_cut_takes_the_source_of_its_channel_and_joins_the_supervisions_that_lie_in_it() {
    let scratch = with_clips(&["left.wav", "right.wav"]);
    let mut cut = cut(&recording(&[("left.wav", &[0]), ("right.wav", &[1])]), &json!(1));
    cut["supervisions"] = json!([
        { "id": "2", "recording_id": "r", "start": 0.03, "duration": 0.021, "text": "world", "speaker": "b", "language": "en" },
        { "id": "1", "recording_id": "r", "start": -0.001, "duration": 0.02, "text": "hello", "speaker": "a", "language": "en" },
    ]);
    let mut single = cut.clone();
    single["id"] = json!("d");
    single["supervisions"][1]["start"] = json!(-0.015);
    scratch.write_jsonl("cuts.jsonl", [cut, single]);
    assert_eq!(sounds(&scratch, "cuts.jsonl", "audio")[0], noise(1, 800)[80..480]);
    assert_eq!(
        select(
            &scratch,
            "cuts.jsonl",
            "id, start, duration, text, speaker, language, cardinality(supervisions)"
        ),
        json!([
            ["c", 0.01, 0.05, "hello world", null, "en", 2],
            ["d", 0.01, 0.05, "world", "b", "en", 2]
        ])
    );
}

#[test]
fn what_is_not_applied_is_refused_by_name() {
    let scratch = with_clips(&["a.wav"]);
    let plain = cut(&recording(&[("a.wav", &[0])]), &json!(0));
    let changed = |pointer: &str, key: &str, value: Value| {
        let mut cut = plain.clone();
        cut.pointer_mut(pointer).unwrap()[key] = value;
        cut
    };
    for (cut, name) in [
        (
            changed(
                "/recording",
                "transforms",
                json!([{ "name": "Tempo", "kwargs": { "factor": 1.1 } }]),
            ),
            "Tempo",
        ),
        (changed("", "type", json!("MixedCut")), "MixedCut"),
        (changed("", "type", json!("PaddingCut")), "PaddingCut"),
        (changed("", "recording", Value::Null), "no recording"),
        (changed("/recording/sources/0", "type", json!("shar")), "shar"),
        (changed("/recording/sources/0", "type", json!("command")), "never runs"),
        (changed("", "channel", json!([0, 2])), "no channel 2"),
    ] {
        try_reading(&scratch, "cuts.jsonl", format!("{plain}\n{cut}\n"))
            .fails_with(&["cuts.jsonl, line 2", name]);
    }
}

#[test]
fn a_cuts_times_count_after_its_transforms() {
    let scratch = Scratch::new();
    scratch.write("a.wav", wav(RATE, 1, &tone(200.0, RATE, 8000)));
    let mut recording = recording(&[("a.wav", &[0])]);
    recording["transforms"] = json!([
        { "name": "Resample", "kwargs": { "source_sampling_rate": 8000, "target_sampling_rate": 16000 } },
        { "name": "Speed", "kwargs": { "factor": 0.9 } },
        { "name": "Volume", "kwargs": { "factor": 0.5 } },
    ]);
    let mut cut = cut(&recording, &json!(0));
    (cut["start"], cut["duration"]) = (json!(0.6125), json!(0.49));
    scratch.write_jsonl("cuts.jsonl", [cut]);
    assert_eq!(
        select(&scratch, "cuts.jsonl", "frames(audio), sample_rate(audio)"),
        json!([[7840, 16000]])
    );
    let (samples, slower) =
        (sounds(&scratch, "cuts.jsonl", "audio").remove(0), tone(180.0, 16000, 17640));
    assert_eq!(samples.len(), 7840);
    // The resampler's filter rings at the two ends.
    for index in 500..7340 {
        assert!((samples[index] - 0.5 * slower[9800 + index]).abs() < 1e-3, "sample {index}");
    }
}

#[test]
fn every_file_and_transform_of_a_recording_counts_in_its_key() {
    let scratch = with_clips(&["c/l.wav", "c/r.wav"]);
    let mut cut = cut(&recording(&[("l.wav", &[0]), ("r.wav", &[1])]), &json!([0, 1]));
    let recipe = "SELECT id, channel(decode_audio(audio), 1) AS x, audio FROM manifest";
    let mut built = |folder: &str, volume: f64| {
        cut["recording"]["transforms"] =
            json!([{ "name": "Volume", "kwargs": { "factor": volume } }]);
        scratch.write_jsonl(&format!("{folder}/cuts.jsonl"), [cut.clone()]);
        let report = scratch.build(&[folder, "data.lance", "--sql", recipe]);
        let samples = scratch.sql("data.lance", "SELECT to_list(x) AS x FROM clips").remove(0);
        (
            serde_json::from_value::<Vec<f32>>(samples["x"].clone()).unwrap(),
            report["computed"].clone(),
        )
    };
    let part = |seed, volume: f32| noise(seed, 800)[80..480].iter().map(|x| x * volume).collect();
    assert_eq!(built("c", 1.0), (part(1, 1.0), json!(1)));
    std::fs::rename(scratch.path("c"), scratch.path("d")).unwrap();
    assert_eq!(built("d", 1.0), (part(1, 1.0), json!(0)));
    assert_eq!(built("d", 0.5), (part(1, 0.5), json!(1)));
    scratch.write("d/r.wav", clip(7, 800));
    let decode = ["sql", "data.lance", "SELECT peak(decode_audio(audio)) FROM clips"];
    scratch.run(&decode).fails_with(&["r.wav has changed"]);
    assert_eq!(built("d", 0.5), (part(7, 0.5), json!(1)));

    std::fs::remove_file(scratch.path("d/r.wav")).unwrap();
    scratch.run(&decode).fails_with(&["r.wav"]);
}

#[test]
fn lists_of_files_and_of_channels_are_stacked() {
    let scratch = with_clips(&["l.wav", "r.wav"]);
    scratch.write("s.wav", stereo(800));
    let some = cut(&recording(&[("s.wav", &[0, 1]), ("r.wav", &[2])]), &json!([0, 2]));
    let nemo = json!({ "audio_filepath": ["l.wav", "r.wav"], "offset": 0.01, "duration": 0.05 });
    let files = json!({ "files": ["{root}/l.wav", "{root}/r.wav"], "start": 80, "stop": 480 });
    for manifest in [some, nemo, json!({ "u": { "wav": files } })] {
        scratch.write("m.json", manifest.to_string());
        assert_eq!(select(&scratch, "m.json", "channels(audio)"), json!([[2]]));
        let right = sounds(&scratch, "m.json", "channel(decode_audio(audio), 1)");
        assert_eq!(right, [&noise(1, 800)[80..480]], "{manifest}");
    }
    let selected = json!({ "audio_filepath": ["l.wav", "r.wav"], "channel_selector": 1 });
    scratch.write_jsonl("m.json", [selected, json!({ "audio_filepath": "l.wav" })]);
    assert_eq!(sounds(&scratch, "m.json", "audio"), [noise(1, 800), noise(0, 800)]);
}

#[test]
fn a_shar_folder_gives_each_cut_the_member_of_its_id() {
    let scratch = Scratch::new();
    for shard in 0..2 {
        let (id, mut cut) = (format!("u{shard}_sp0.9"), cut(&recording(&[("", &[0])]), &json!(0)));
        cut["recording"]["sources"][0]["type"] = json!("shar");
        (cut["id"], cut["start"]) = (json!(id), json!(0));
        scratch.write(&format!("s/cuts.00000{shard}.jsonl.gz"), gzip(cut.to_string()));
        let (audio, fields) = (format!("{id}.wav"), format!("{id}.json"));
        let members = [(audio.as_str(), clip(shard, 400)), (&fields, "{}".into())];
        scratch.write(&format!("s/recording.00000{shard}.tar"), tar(&members));
    }
    for source in ["s", "s/cuts.{000000..000001}.jsonl.gz"] {
        assert_eq!(select(&scratch, source, "path"), json!([["u0_sp0.9.wav"], ["u1_sp0.9.wav"]]));
        assert_eq!(sounds(&scratch, source, "audio"), [noise(0, 400), noise(1, 400)]);
    }
}
