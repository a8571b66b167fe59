//! A long recording is cut at its pauses, and is read in chunks.

use serde_json::json;

use crate::support::{Scratch, noise, wav};

const RATE: usize = 16_000;

/// Faint noise for 100 s, which is several chunks, and loud noise in these spans of whole seconds.
fn recording(spans: &[(usize, usize)]) -> Scratch {
    let mut samples = noise(1, 100 * RATE);
    for (second, samples) in samples.chunks_mut(RATE).enumerate() {
        if !spans.iter().any(|&(start, end)| (start..end).contains(&second)) {
            samples.iter_mut().for_each(|sample| *sample /= 30.0);
        }
    }
    let scratch = Scratch::new();
    scratch.write("audio/talk.wav", wav(RATE as u32, 1, &samples));
    scratch
}

#[test]
fn windows_follow_the_sound_across_chunks() {
    let scratch = recording(&[(2, 10), (11, 12), (30, 36), (50, 51), (60, 100)]);
    let windows = |arguments: &str| {
        let query = format!(
            "SELECT w.start AS start, w.duration AS duration, seconds(decode_audio(w.audio)) AS decoded
             FROM (SELECT unnest(split_on_silence(audio, {arguments})) AS w FROM manifest)"
        );
        let times = |row: &serde_json::Value| {
            assert_eq!(row["duration"], row["decoded"]);
            (row["start"].as_f64().unwrap(), row["duration"].as_f64().unwrap())
        };
        Vec::from_iter(scratch.sql("audio", &query).iter().map(times))
    };
    assert_eq!(
        windows("pad => 0"),
        [(2.0, 8.0), (11.0, 1.0), (30.0, 6.0), (50.0, 1.0), (60.0, 20.0), (80.0, 20.0)]
    );
    assert_eq!(
        windows("min_seconds => 2, max_seconds => 60"),
        [(1.9, 10.2), (29.9, 6.2), (59.9, 40.1)]
    );
    assert_eq!(windows("top_db => 50, max_seconds => 100"), [(0.0, 100.0)]);
}

#[test]
fn a_reference_and_its_waveform_have_the_same_spans() {
    let scratch = recording(&[(2, 10), (30, 36), (90, 99)]);
    let source = json!({ "type": "file", "channels": [0], "source": "audio/talk.wav" });
    let louder = json!({
        "id": "talk", "sources": [source], "sampling_rate": RATE, "num_samples": 100 * RATE,
        "duration": 100.0, "transforms": [{ "name": "Volume", "kwargs": { "factor": 2.0 } }],
    });
    scratch.write_jsonl("recordings.jsonl", [louder]);
    let query = "SELECT sound_spans(a) AS read, sound_spans(decode_audio(a)) AS whole
                 FROM (SELECT segment(audio, 3) AS a FROM manifest)";
    let span = |start: f64, duration: f64| json!({ "start": start, "duration": duration });
    let spans = json!([span(0.0, 7.0), span(27.0, 6.0), span(87.0, 9.0)]);
    for source in ["audio", "recordings.jsonl"] {
        assert_eq!(scratch.sql(source, query), [json!({ "read": spans, "whole": spans })]);
    }
}
