//! A source gives the same rows, warnings and errors however its rows are divided into parts.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Map, Value, json};

use super::parquet::parquet;
use super::{clip, gzip, tar, values, with_clips};
use crate::support::{Run, Scratch};

fn query(scratch: &Scratch, source: &str, columns: &str, part_rows: &str) -> Run {
    let query = format!("SELECT {columns} FROM manifest");
    let mut command = scratch.command(&["sql", source, &query, "--format", "jsonl"]);
    command.env("WAVEFEED_PART_ROWS", part_rows).output().unwrap().into()
}

#[track_caller]
fn rows(run: Run) -> Value {
    values(run.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn the_last_row_decides_types_columns_and_splits_for_the_first() {
    let scratch = Scratch::new();
    let line = |n| format!("train/{n}.wav,{n},{n},,\"1,000\"\n");
    let lines: String = (0..8).map(line).collect();
    let last = "test/8.wav,007,0.5,true,\"1,5\"";
    scratch.write("m.csv", format!("path,code,score,checked,amount\n{lines}{last}"));
    let table = rows(query(&scratch, "m.csv", "code, score, checked, amount, split", "2"));
    assert_eq!(table[1], json!(["1", 1.0, null, 1.0, "train"]));
    assert_eq!(table[8], json!(["007", 0.5, true, 1.5, "test"]));

    let plain = (0..8).map(|n| json!({ "audio_filepath": format!("{n}.wav"), "x": { "a": n } }));
    let last = json!({ "audio_filepath": "0.wav", "offset": 1.5, "x": { "b": "é" }, "late": 3 });
    scratch.write_jsonl("m.jsonl", plain.chain([last]));
    let table = rows(query(&scratch, "m.jsonl", "id, start, x, late", "2"));
    assert_eq!(table[1], json!(["1.wav", null, { "a": 1, "b": null }, null]));
    assert_eq!(table[8], json!(["0.wav@1.5", 1.5, { "a": null, "b": "é" }, 3]));
}

#[test]
fn repeats_and_their_warnings_span_parts_and_shards() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("1.csv", "id,path,_skipme\n,a.wav,\nx,a.wav,1\nx,a.wav,\ny,a.wav,1\nx,a.wav,\n");
    scratch.write("2.csv", "id,path\ny,a.wav\nx,a.wav\nx#2,a.wav\na.wav,a.wav\n");
    let run = query(&scratch, "{1..2}.csv", "id", "2");
    let warnings = [
        "1.csv, line 3: rows with `_skipme` are left out (rows: 2)",
        "1.csv, line 6: the id \"x\" is also that of",
        "1.csv, line 4, so it ends in #2 here (rows that repeat an id: 2)",
        "1.csv, line 2: \"a.wav\" repeats an earlier path and start (rows that do: 1)",
    ];
    assert!(warnings.iter().all(|it| run.stderr.matches(it).count() == 1), "{}", run.stderr);
    assert_eq!(rows(run), json!([["a.wav#2"], ["x"], ["x#3"], ["y"], ["x#4"], ["x#2"], ["a.wav"]]));
}

#[test]
fn a_missing_temporary_folder_is_named_once_rows_outgrow_memory() {
    let scratch = Scratch::new();
    scratch.write("m.lst", (0..500).map(|n| format!("{n}.wav\n")).collect::<String>());
    let mut command = scratch.command(&["sql", "m.lst", "SELECT count(*) FROM manifest"]);
    command.env("WAVEFEED_PART_ROWS", "2").env("TMPDIR", scratch.path("gone"));
    Run::from(command.output().unwrap()).fails_with(&["gone", "set TMPDIR"]);
}

/// A column's name, and the values that it may have, as JSON. Most rows of a table have one of the
/// first two, and one row may have any.
const COLUMNS: &[(&str, &[&str])] = &[
    ("id", &["\"u\"", "null", "7", "\"u#2\"", "\"a.wav\""]),
    ("code", &["1", "22", "\"007\"", "0.5", "true", "\"NA\"", "\"1,5\"", "[1]"]),
    ("late", &["null", "null", "3", "\"x\"", "{\"k\": 1}"]),
    ("nested", &["{\"k\": [1]}", "{\"k\": []}", "{\"j\": 0.5}", "{\"k\": {}}", "{\"k\": [\"a\"]}"]),
    ("offset", &["0", "0.01", "null", "\"0:00.02\"", "\"soon\""]),
    ("start_ms", &["0", "10", "1.5", "null", "\"0:00.01\""]),
    ("end", &["0.05", "0.1", "null", "1e999"]),
    ("duration", &["0.1", "0.1", "0.05", "null", "0"]),
    ("timestamp", &["[0, 0.05]", "[0.01, 0.1]", "[1]", "null"]),
    ("channel", &["0", "null", "0.5", "\"left\""]),
    ("split", &["null", "\"\"", "\"dev\""]),
    ("_skipme", &["false", "true", "\"why\"", "null"]),
    ("clean_path", &["null", "\"a.wav\"", "\"b\\\\a.wav\""]),
];

const PATHS: &[&str] =
    &["\"a.wav\"", "\"train/a.wav\"", "\"test/a.wav\"", "\"dog/a.wav\"", "[\"a.wav\", \"a.wav\"]"];

fn awkward_rows(rng: &mut StdRng) -> Vec<Map<String, Value>> {
    let mut rows = vec![Map::new(); rng.random_range(5..24)];
    let chosen = COLUMNS.iter().filter(|_| rng.random_bool(0.25)).copied().collect_vec();
    for (name, values) in [("audio_filepath", PATHS)].into_iter().chain(chosen) {
        let odd = rng.random_range(rows.len() / 2..rows.len());
        for (index, row) in rows.iter_mut().enumerate() {
            let value = if index == odd { values } else { &values[..2] }.choose(rng).unwrap();
            let value = serde_json::from_str(value).unwrap_or_else(|_| json!(value));
            row.extend((!value.is_null()).then(|| (name.to_owned(), value)));
        }
    }
    rows
}

/// The rows in one of the formats in which large corpora come.
fn encoded(rows: &[Map<String, Value>], format: usize) -> Vec<u8> {
    let names = rows.iter().flat_map(Map::keys).unique().collect_vec();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let cell = |row: &Map<_, _>, name: &String| row.get(name).map(text);
    match format {
        0 => gzip(rows.iter().map(|row| json!(row)).join("\n")),
        1 => {
            let line = |row| names.iter().map(|it| cell(row, it).unwrap_or_default()).join("\t");
            let header = names.iter().join("\t").replace("audio_filepath", "path");
            format!("{header}\n{}", rows.iter().map(line).join("\n")).into_bytes()
        }
        2 => {
            let column = |name| -> ArrayRef {
                Arc::new(rows.iter().map(|row| cell(row, name)).collect::<StringArray>())
            };
            parquet(names.iter().map(|it| (it.as_str(), column(it))).collect(), "")
        }
        3 => {
            let cut = |(n, row): (usize, &Map<_, _>)| {
                let source = json!({ "type": "file", "channels": [0], "source": "a.wav" });
                let faster = [json!({ "name": "Speed", "kwargs": { "factor": 1.1 } })];
                let recording =
                    json!({ "id": "r", "sources": [source], "transforms": faster[..n % 2] });
                json!({ "id": n % 9, "start": 0, "duration": 0.1, "type": "MonoCut", "recording": recording, "custom": row })
            };
            rows.iter().enumerate().map(cut).join("\n").into_bytes()
        }
        _ => {
            let files = rows.iter().enumerate().flat_map(|(n, row)| {
                [
                    (format!("{n}.wav"), clip(0, 8)),
                    (format!("{n}.json"), json!(row).to_string().into()),
                ]
            });
            let files = files.collect_vec();
            tar(&files.iter().map(|(name, bytes)| (&**name, bytes.clone())).collect_vec())
        }
    }
}

#[test]
fn awkward_sources_give_the_same_in_tiny_parts_as_in_one() {
    let scratch = with_clips(&["a.wav", "train/a.wav", "test/a.wav"]);
    let (mut rng, mut codes) = (StdRng::seed_from_u64(24), Vec::new());
    for case in 0..48 {
        let shards = rng.random_range(1..=2);
        for shard in 1..=shards {
            let format = *[0, 0, 1, 1, 2, 3, 4].choose(&mut rng).unwrap();
            scratch.write(&format!("shard{shard}"), encoded(&awkward_rows(&mut rng), format));
        }
        let source = format!("shard{{1..{shards}}}");
        let [tiny, one] = [["1", "2", "3"][case % 3], "1000"].map(|part_rows| {
            let Run { code, stdout, stderr } = query(&scratch, &source, "*", part_rows);
            (code, stdout, stderr)
        });
        assert_eq!(tiny, one, "case {case}");
        codes.push(one.0);
    }
    let count = |code| codes.iter().filter(|it| **it == Some(code)).count();
    assert!(count(0) >= 16 && count(1) >= 4 && count(0) + count(1) == codes.len(), "{codes:?}");
}

#[test]
fn a_long_manifest_and_a_dataset_of_it_come_through_temporary_files() {
    let (scratch, count) = (with_clips(&["a.wav"]), 1000);
    let text = |n: usize| format!("{n} ").repeat(80);
    let row = |n| json!({ "audio_filepath": "a.wav", "id": n, "text": text(n) });
    scratch.write_jsonl("m.jsonl", (0..count).map(row));
    let recipe = "SELECT id, audio, text FROM manifest";
    for (source, dataset) in [("m.jsonl", "first.lance"), ("first.lance", "second.lance")] {
        let mut command = scratch.command(&["build", source, dataset, "--sql", recipe]);
        Run::from(command.env("WAVEFEED_PART_ROWS", "4").output().unwrap()).ok();
    }
    let expected: Value = (0..count).map(|n| json!([n.to_string(), text(n)])).collect();
    assert_eq!(values(scratch.sql("second.lance", "SELECT id, text FROM clips")), expected);
}
