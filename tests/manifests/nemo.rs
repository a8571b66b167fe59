//! NeMo manifests: times, ids, types and mistakes.

use serde_json::json;

use super::{build, clip, gzip, select, sounds, stereo, try_reading, with_clips};
use crate::support::{Scratch, noise, wav};

#[test]
fn a_segment_is_that_slice_of_its_file_with_times_rounded_to_the_nearest_sample() {
    let (scratch, samples) = (Scratch::new(), noise(1, 20_000));
    scratch.write("a.wav", wav(16_000, 1, &samples));
    scratch.write_jsonl(
        "m.json",
        [
            json!({ "audio_filepath": "a.wav", "offset": 1.001, "duration": 0.01 }),
            json!({ "audio_filepath": "a.wav", "duration": 0.63 }),
            json!({ "audio_filepath": "a.wav", "offset": 1.2, "duration": 0 }),
            json!({ "audio_filepath": "a.wav", "offset": 1.2, "duration": null }),
        ],
    );
    let expected =
        [&samples[16_016..16_176], &samples[..10_080], &samples[19_200..], &samples[19_200..]];
    assert_eq!(sounds(&scratch, "m.json", "audio"), expected);
    assert_eq!(
        select(&scratch, "m.json", "id, start, duration"),
        json!([
            ["a.wav@1.001", 1.001, 0.01],
            ["a.wav", null, 0.63],
            ["a.wav@1.2", 1.2, 0.05],
            ["a.wav@1.2#2", 1.2, 0.05]
        ])
    );
}

#[test]
fn the_rows_of_a_long_manifest_keep_their_ids_and_folders_in_order() {
    let scratch = Scratch::new();
    let line = |n: u32| {
        format!("{{\"audio_filepath\": \"{n}/a.wav\", \"offset\": {n}, \"duration\": 1}}\n")
    };
    scratch.write("m.json", (0..40_000).chain([7]).map(line).collect::<String>());
    let query = "SELECT id FROM manifest \
                 WHERE id <> concat(path, '@', folder) OR CAST(folder AS DOUBLE) <> start";
    assert_eq!(scratch.sql("m.json", query), [json!({ "id": "7/a.wav@7#2" })]);
}

#[test]
fn a_rounded_duration_of_a_whole_file_loses_no_samples_and_stays_beside_the_decoded_one() {
    let scratch = Scratch::new();
    scratch.write("a.wav", clip(1, 8079));
    let rows = [("short", 1.0), ("long", 1.07), ("guessed", 2.02)];
    scratch.write_jsonl(
        "m.json",
        rows.map(
            |(id, duration)| json!({ "id": id, "audio_filepath": "a.wav", "duration": duration }),
        ),
    );
    assert_eq!(
        select(&scratch, "m.json", "duration, frames(decode_audio(audio)), frames(audio)"),
        json!([[1.0, 8079, 8079], [1.07, 8079, 8079], [2.02, 8079, 8079]])
    );
}

#[test]
fn a_header_that_claims_two_billion_samples_gives_the_length_that_is_there() {
    let (scratch, mut file) = (Scratch::new(), clip(1, 4000));
    file[40..44].fill(0xff);
    scratch.write("a.wav", file);
    scratch.write_jsonl("m.json", [json!({ "audio_filepath": "a.wav" })]);
    assert_eq!(
        select(&scratch, "m.json", "duration, frames(decode_audio(audio))"),
        json!([[0.5, 4000]])
    );
}

#[test]
fn a_small_overrun_is_clamped_and_a_large_one_rejects_its_row() {
    let scratch = Scratch::new();
    scratch.write("a.wav", clip(1, 8000));
    scratch.write_jsonl("m.json", [
        json!({ "id": "nine samples", "audio_filepath": "a.wav", "offset": 0.5, "duration": 0.501_125 }),
        json!({ "id": "minutes", "audio_filepath": "a.wav", "duration": 180 }),
        json!({ "id": "one second", "audio_filepath": "a.wav", "offset": 0.5, "duration": 1.5 }),
    ]);
    let (clips, rejects) = build(&scratch, &["m.json"]);
    assert_eq!(clips, json!([["nine samples", 4000]]));
    assert_eq!(rejects.len(), 2);
    assert!(rejects.iter().all(|(_, reason)| reason.contains("is 1.000 s long")), "{rejects:?}");
}

#[test]
fn a_duration_is_the_segments_own_and_one_that_is_not_positive_is_rejected() {
    let scratch = Scratch::new();
    scratch.write("a.wav", clip(1, 8000 * 20));
    let spans = [
        ("backwards", 15.32, -2.86),
        ("before", -1.0, 2.0),
        ("late", 15.32, 2.0),
        ("past", 25.0, 0.1),
    ];
    let row = |(id, offset, duration)| json!({ "id": id, "audio_filepath": "a.wav", "offset": offset, "duration": duration });
    scratch.write_jsonl("m.json", spans.map(row));
    let (clips, rejects) = build(&scratch, &["m.json"]);
    assert_eq!(clips, json!([["late", 16_000]]));
    assert_eq!(
        rejects.iter().map(|(id, _)| id).collect::<Vec<_>>(),
        ["backwards", "before", "past"]
    );
}

#[test]
fn corrupt_empty_and_missing_clips_are_named_and_the_job_finishes() {
    let scratch = with_clips(&["good.wav"]);
    scratch.write("corrupt.wav", "<html>Not found</html>");
    scratch.write("empty.wav", "");
    let names = ["corrupt.wav", "empty.wav", "good.wav", "missing.wav"];
    scratch.write_jsonl("m.json", names.map(|name| json!({ "audio_filepath": name })));
    let (clips, rejects) = build(&scratch, &["m.json"]);
    assert_eq!(clips, json!([["good.wav", 800]]));
    assert_eq!(rejects.len(), 3);
    assert!(rejects.iter().all(|(id, reason)| reason.contains(id.as_str())), "{rejects:?}");
}

#[test]
fn fields_keep_their_types_and_rows_may_lack_some() {
    let scratch = with_clips(&["a.wav", "b.wav"]);
    scratch.write("b.txt", "from a\nfile\n");
    let lines = r#"{"id": 1e5, "audio_filepath": "a.wav", "text": "null", "speaker": "007", "n": 1, "mixed": 1.50, "tags": ["x"], "snr": NaN}

{"audio_filename": "b.wav", "text_filepath": "b.txt", "duration": "0.1", "n": 2, "mixed": "two", "ok": true, "snr": 3.5, "more": {"k": 1}}"#;
    scratch.write("m.json.gz", gzip(lines));
    assert_eq!(
        select(&scratch, "m.json.gz", "id, duration, text, speaker, n, mixed, tags, ok, snr, more"),
        json!([
            ["1e5", 0.1, "null", "007", 1, "1.50", ["x"], null, null, null],
            ["b.wav", 0.1, "from a file", null, 2, "two", null, true, 3.5, { "k": 1 }]
        ])
    );
}

#[test]
fn a_channel_selector_picks_that_channel() {
    let scratch = Scratch::new();
    scratch.write("a.wav", stereo(80));
    scratch.write_jsonl("m.json", [json!({ "audio_filepath": "a.wav", "channel_selector": 1 })]);
    assert_eq!(sounds(&scratch, "m.json", "audio"), [noise(2, 80)]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let scratch = with_clips(&["a.wav"]);
    let deep = format!(
        r#"{{"audio_filepath": "a.wav", "x": {}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for (line, phrase) in [
        (r#"{"audio_filepath": "a.wav", "dura"#, "not valid JSON"),
        (r#"{"text": "no path"}"#, "`audio_filepath` is missing"),
        (r#"{"audio_filepath": "a.wav", "duration": "1m30"}"#, "plain number"),
        (r#"{"audio_filepath": ["l.wav", 2]}"#, "a list of paths"),
        (r#"{"audio_filepath": "a.wav", "offset": Infinity}"#, "plain number"),
        (&deep, "limit of 64 levels"),
    ] {
        let text = format!("{{\"audio_filepath\": \"a.wav\", \"id\": \"first\"}}\n\n{line}\n");
        try_reading(&scratch, "m.json", text).fails_with(&["m.json, line 3", phrase]);
    }
    try_reading(&scratch, "m.json", b"{\"audio_filepath\": \"a.wav\"}\n{\"text\": \"caf\xe9\"}\n")
        .fails_with(&["line 2", "UTF-8"]);
    try_reading(&scratch, "m.json", "").fails_with(&["m.json", "empty"]);
}

#[test]
fn a_line_without_end_is_refused_at_the_limit() {
    let mut bytes = gzip("{\"text\": \"");
    bytes.extend(gzip(vec![b'a'; 1 << 20]).repeat(4096));
    try_reading(&Scratch::new(), "m.json.gz", bytes).fails_with(&["line 1", "32 MiB"]);
}

#[test]
fn rows_that_each_bring_their_own_key_are_refused() {
    let lines: String =
        (0..9000).map(|n| format!("{{\"audio_filepath\": \"a.wav\", \"key{n}\": 1}}\n")).collect();
    try_reading(&Scratch::new(), "m.json", lines).fails_with(&["give the rows the same keys"]);
}
