//! Resampling, levels and features, as SQL. `python/test_namesakes.py` compares their values with
//! other libraries'.

use serde_json::{Value, json};

use crate::support::{Scratch, noise, tone, wav};

const CLIPS: &str = "(SELECT id, decode_audio(audio) AS x FROM manifest)";

fn with_clip(rate: u32, channels: u16, samples: &[f32]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("audio/clip.wav", wav(rate, channels, samples));
    scratch
}

/// The values of expressions over the one clip, which is `x`.
#[track_caller]
fn values<const N: usize>(scratch: &Scratch, expressions: [&str; N]) -> [Value; N] {
    let columns: Vec<_> =
        expressions.iter().enumerate().map(|(i, e)| format!("{e} AS c{i}")).collect();
    let mut rows = scratch.sql("audio", &format!("SELECT {} FROM {CLIPS}", columns.join(", ")));
    std::array::from_fn(|i| rows[0][format!("c{i}")].take())
}

#[track_caller]
fn assert_refused(scratch: &Scratch, expression: &str, phrases: &[&str]) {
    scratch
        .run(&["sql", "audio", &format!("SELECT {expression} FROM {CLIPS}")])
        .fails_with(phrases);
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() <= tolerance, "{value}, not {expected}");
}

#[test]
fn resampling_keeps_a_tone_in_phase() {
    let scratch = with_clip(44_100, 1, &tone(3_000.0, 44_100, 22_050));
    let [samples] = values(&scratch, ["to_list(resample(x, 16000))"]);
    for (i, expected) in tone(3_000.0, 16_000, 7_800).into_iter().enumerate().skip(200) {
        assert_near(&samples[i], expected.into(), 1e-4);
    }
}

#[test]
fn resampling_stops_a_tone_that_would_alias() {
    let scratch = with_clip(48_000, 1, &tone(8_600.0, 48_000, 48_000));
    let [before, after] =
        values(&scratch, ["rms_db(x)", "rms_db(crop(resample(x, 16000), 8000, at => 'center'))"]);
    // What remains is the file's own rounding to 16 bits.
    assert!(after.as_f64().unwrap() - before.as_f64().unwrap() < -90.0, "{before} to {after}");
}

#[test]
fn resampled_lengths_round_up() {
    let scratch = with_clip(44_100, 1, &noise(1, 1_001));
    let lengths =
        [16_000, 17_391, 44_101, 48_000].map(|rate| format!("frames(resample(x, {rate}))"));
    assert_eq!(values(&scratch, lengths.each_ref().map(String::as_str)), [364, 395, 1_002, 1_090]);
}

#[test]
fn presets_fix_the_frame_count() {
    let scratch = with_clip(16_000, 1, &noise(1, 224_800));
    let counts = ["NULL", "'kaldi'", "'lhotse'", "'whisper'", "'python_speech_features'"]
        .map(|preset| format!("frames(log_mel(x, preset => {preset}))"));
    let counts = values(&scratch, counts.each_ref().map(String::as_str));
    assert_eq!(counts, [1_406, 1_403, 1_405, 1_405, 1_404]);
}

#[test]
fn kaldi_scales_samples_to_sixteen_bits_and_lhotse_does_not() {
    let scratch = with_clip(16_000, 1, &noise(1, 800));
    let [kaldi, lhotse] = values(
        &scratch,
        [
            "to_list(log_mel(x, 'kaldi'))",
            "to_list(log_mel(x, 'lhotse', center => false, fmax => 8000))",
        ],
    );
    assert_near(&kaldi[1][40], lhotse[1][40].as_f64().unwrap() + 2.0 * 32_768f64.ln(), 1e-4);
}

#[test]
fn a_segment_is_normalised_by_its_own_loudness_and_keeps_its_length() {
    let mut samples = tone(997.0, 16_000, 160_000);
    samples[32_000..110_400].iter_mut().for_each(|sample| *sample *= 0.01);
    let scratch = with_clip(16_000, 1, &samples);
    scratch.write_jsonl(
        "part.jsonl",
        [json!({"audio_filepath": "audio/clip.wav", "offset": 2.0, "duration": 4.9})],
    );
    let rows = scratch.sql(
        "part.jsonl",
        "SELECT frames(x) AS frames, loudness(x) AS lufs, peak(x) AS peak
         FROM (SELECT normalize(decode_audio(audio), lufs => -23) AS x FROM manifest)",
    );
    assert_eq!(rows[0]["frames"], 78_400);
    assert_near(&rows[0]["lufs"], -23.0, 0.01);
    assert_near(&rows[0]["peak"], 0.1, 0.002);
}

#[test]
fn levels_and_trims_reach_what_is_asked() {
    let scratch = with_clip(
        16_000,
        1,
        &[vec![0.0; 1_600], tone(500.0, 16_000, 3_200), vec![0.0; 900]].concat(),
    );
    let [whole, half, rms, trimmed] = values(
        &scratch,
        [
            "peak(normalize(x))",
            "peak(normalize(x, 0.25))",
            "rms_db(normalize(x, rms_db => -20))",
            "frames(trim_silence(x))",
        ],
    );
    assert_eq!([whole, half], [1.0, 0.25]);
    assert_near(&rms, -20.0, 1e-4);
    assert_eq!(trimmed, 3_200);
}

#[test]
fn channels_are_kept_until_they_are_mixed_or_chosen() {
    let scratch = with_clip(16_000, 2, &[0.5, 0.25, -0.5, 0.0]);
    let [mono, right, mel, right_mel] = values(
        &scratch,
        [
            "to_list(mono(x))",
            "to_list(channel(x, 1))",
            "to_list(log_mel(x))",
            "to_list(log_mel(channel(x, 1)))",
        ],
    );
    assert_eq!([mono, right], [json!([0.375, -0.25]), json!([0.25, 0.0])]);
    assert_eq!(mel[0][79][1], right_mel[0][79]);
}

#[test]
fn log_mel_is_padded_with_what_silence_gives() {
    let scratch = with_clip(16_000, 1, &noise(1, 1_600));
    for preset in ["NULL", "'kaldi'", "'whisper'"] {
        let [after, before] = [
            format!("to_list(crop(pad(log_mel(x, {preset}), 50), 1, at => 'end'))"),
            format!("to_list(crop(log_mel(pad(x, 8000), {preset}), 1, at => 'end'))"),
        ];
        let [after, before] = values(&scratch, [&after, &before]);
        assert_near(&after[0][0], before[0][0].as_f64().unwrap(), 0.05);
    }
}

#[test]
fn silence_dc_and_one_sample_give_finite_values() {
    let scratch = Scratch::new();
    for (name, samples) in [("silence", &[0.0; 8_000][..]), ("dc", &[0.5; 8_000]), ("one", &[0.5])]
    {
        scratch.write(&format!("audio/{name}.wav"), wav(16_000, 1, samples));
    }
    let calls = [
        "resample(x, 17391)",
        "normalize(x, lufs => -23)",
        "normalize(x, rms_db => -20)",
        "preemphasis(trim_silence(x))",
        "spectrogram(x, center => false)",
        "cmvn(log_mel(x, 'kaldi'))",
        "cmvn(mfcc(x), 'bins')",
        "log_mel(x, 'nemo')",
        "log_mel(x, 'whisper')",
        "mfcc(x, 'python_speech_features')",
    ];
    let lists: Vec<_> =
        calls.iter().enumerate().map(|(i, call)| format!("to_list({call}) AS c{i}")).collect();
    let rows = scratch
        .sql("audio", &format!("SELECT loudness(x) AS lufs, {} FROM {CLIPS}", lists.join(", ")));

    fn finite(value: &Value) -> bool {
        value
            .as_array()
            .map_or(value.is_number(), |list| !list.is_empty() && list.iter().all(finite))
    }
    assert_eq!(rows.len(), 3);
    for (column, value) in rows.iter().flat_map(|row| row.as_object().unwrap()) {
        assert!(finite(value), "{column}");
    }
}

#[test]
fn refusals_name_the_remedy() {
    let scratch = with_clip(8_000, 1, &noise(1, 800));
    assert_refused(&scratch, "log_mel(x, preset => 'whisper')", &["8000 Hz", "resample(x, 16000)"]);
    assert_refused(&scratch, "log_mel(x, preset => 'hifigan')", &["resample(x, 22050)"]);
    assert_refused(&scratch, "log_mel(x, preset => 'htk')", &["'kaldi', 'lhotse'", "not 'htk'"]);
    assert_refused(&scratch, "log_mel(x, hop => 0)", &["from 1 to 1048576"]);
    assert_refused(&scratch, "log_mel(x, fmax => 8000)", &["half the sample rate, which is 4000"]);
    assert_refused(&scratch, "mfcc(log_mel(x))", &["must be a waveform"]);
    assert_refused(&scratch, "channel(x, 1)", &["from 0 to 0"]);
    assert_refused(&scratch, "normalize(x, 0.5, lufs => -23)", &["only one of"]);
}

#[test]
fn writing_a_default_out_recomputes_nothing_and_changing_one_does() {
    let scratch = with_clip(16_000, 1, &noise(1, 1_600));
    let computed = |call: &str| {
        let recipe = format!("SELECT id, {call} AS y FROM {CLIPS}");
        scratch.build(&["audio", "set.lance", "--sql", &recipe])["computed"].take()
    };
    assert_eq!(computed("log_mel(x)"), 1);
    assert_eq!(
        computed("log_mel(x, n_fft => 400, window_length => 400, window => 'hann', power => 2)"),
        0
    );
    assert_eq!(computed("log_mel(x, n_fft => 512)"), 1);
    assert_eq!(computed("log_mel(x, n_fft => 512, window_length => 512)"), 0);
    assert_eq!(computed("log_mel(x, n_fft => 512, window_length => 400)"), 1);
    assert_eq!(computed("mfcc(x, 'kaldi')"), 1);
    assert_eq!(
        computed("mfcc(x, 'kaldi', n_mels => 23, n_mfcc => 13, fmin => 20, center => false)"),
        0
    );
    assert_eq!(computed("mfcc(x, 'kaldi', center => true)"), 1);
}
