//! Lhotse's recordings, supervisions and cuts.

use serde_json::{Value, json};

use super::{build, gzip, select, sounds, stereo, try_reading, with_clips};
use crate::support::{Scratch, noise};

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
fn a_cut_takes_the_source_of_its_channel_and_joins_its_supervisions_in_time() {
    let scratch = with_clips(&["left.wav", "right.wav"]);
    let mut cut = cut(&recording(&[("left.wav", &[0]), ("right.wav", &[1])]), &json!(1));
    cut["supervisions"] = json!([
        { "id": "2", "recording_id": "r", "start": 0.03, "duration": 9.0, "text": "world", "speaker": "b", "language": "en" },
        { "id": "1", "recording_id": "r", "start": -0.01, "duration": 0.02, "text": "hello", "speaker": "a", "language": "en" },
    ]);
    let mut single = cut.clone();
    single["id"] = json!("d");
    single["supervisions"].as_array_mut().unwrap().pop();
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
            ["d", 0.01, 0.05, "world", "b", "en", 1]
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
                json!([{ "name": "Speed", "kwargs": { "factor": 1.1 } }]),
            ),
            "Speed",
        ),
        (changed("", "type", json!("MixedCut")), "MixedCut"),
        (changed("", "type", json!("PaddingCut")), "PaddingCut"),
        (changed("", "recording", Value::Null), "no recording"),
        (changed("/recording/sources/0", "type", json!("shar")), "shar"),
        (changed("/recording/sources/0", "type", json!("command")), "never runs"),
        (
            cut(&recording(&[("a.wav", &[0]), ("a.wav", &[1])]), &json!([0, 1])),
            "a source for each channel",
        ),
        (cut(&recording(&[("a.wav", &[0, 1, 2])]), &json!([0, 2])), "channels [0, 2]"),
    ] {
        try_reading(&scratch, "cuts.jsonl", format!("{plain}\n{cut}\n"))
            .fails_with(&["cuts.jsonl, line 2", name]);
    }
}
