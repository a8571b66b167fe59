//! `wavefeed queries duplicates` over sources.

use serde_json::json;

use super::parquet::{embedded, parquet};
use super::*;

fn duplicates(scratch: &Scratch, source: &str) -> Value {
    let query = scratch.run(&["queries", "duplicates"]).ok();
    values(scratch.sql(source, &format!("SELECT clips, id, other_id FROM ({query}) ORDER BY id")))
}

/// Recordings of one size: two copies, one that differs only in its last byte, and another.
fn recordings() -> [(&'static str, Vec<u8>); 4] {
    let mut edited = clip(0, 40_000);
    *edited.last_mut().unwrap() ^= 1;
    [
        ("a.wav", clip(0, 40_000)),
        ("b.wav", edited),
        ("c.wav", clip(1, 40_000)),
        ("d.wav", clip(0, 40_000)),
    ]
}

#[test]
fn copies_are_found_among_files_members_and_embedded_rows() {
    let scratch = Scratch::new();
    for (name, bytes) in recordings() {
        scratch.write(&format!("files/{name}"), bytes);
    }
    scratch.write("shards/0.tar", tar(&recordings()[..2]));
    scratch.write("shards/1.tar", tar(&recordings()[2..]));
    let (names, bytes) =
        recordings().into_iter().map(|(name, bytes)| (Some(name), Some(bytes))).unzip();
    scratch.write("rows.parquet", parquet(vec![("audio", embedded(bytes, names))], ""));
    assert_eq!(duplicates(&scratch, "files"), json!([[2, "a.wav", "d.wav"]]));
    assert_eq!(duplicates(&scratch, "shards"), json!([[2, "a", "d"]]));
    assert_eq!(duplicates(&scratch, "rows.parquet"), json!([[2, "a.wav", "d.wav"]]));
}

#[test]
fn only_the_same_part_of_a_copy_is_a_duplicate() {
    let scratch = Scratch::new();
    for (name, bytes) in recordings() {
        scratch.write(name, bytes);
    }
    let rows = json!([
        { "id": "whole", "audio_filepath": "a.wav" },
        { "id": "whole copy", "audio_filepath": "d.wav", "duration": 4.999 },
        { "id": "first", "audio_filepath": "a.wav", "offset": 0, "duration": 1 },
        { "id": "second", "audio_filepath": "a.wav", "offset": 1, "duration": 1 },
        { "id": "second copy", "audio_filepath": "d.wav", "offset": 1, "duration": 1 },
        { "id": "third", "audio_filepath": "d.wav", "offset": 2, "duration": 1 },
        { "id": "gone", "audio_filepath": "gone.wav" },
        { "id": "lost", "audio_filepath": "lost.wav" },
    ]);
    scratch.write("m.json", rows.to_string());
    assert_eq!(
        duplicates(&scratch, "m.json"),
        json!([[2, "second", "second copy"], [2, "whole", "whole copy"]])
    );
}

#[test]
fn a_query_that_does_not_name_content_reads_no_file_for_it() {
    let scratch = with_clips(&["c/a.wav"]);
    let plan = |query| scratch.run(&["sql", "c", query, "--format", "jsonl"]).ok();
    assert!(plan("EXPLAIN SELECT content FROM facts").contains("WindowAggExec"));
    assert!(!plan("EXPLAIN SELECT id, seconds FROM facts").contains("WindowAggExec"));
}
