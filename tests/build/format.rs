//! Datasets that a release stored open whole in every later one.
//!
//! `fixtures/format-1.lance` is never rebuilt. Version 1, tagged `first`, has rows `a` and `b` and
//! a reject `gone`; version 2 edits the text of `a`. `a` is the ramp of [`ramp`] at 8 kHz, and `b`
//! has that ramp on the left and its negative on the right.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::Scratch;

fn ramp() -> Vec<f64> {
    (0..400).map(|n| f64::from(n * 64 - 12_800) / 32768.0).collect()
}

fn copy_of_fixture() -> Scratch {
    let (scratch, fixtures) =
        (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    for file in WalkDir::new(fixtures.join("format-1.lance"))
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
    {
        scratch.write(
            file.path().strip_prefix(&fixtures).unwrap().to_str().unwrap(),
            fs::read(file.path()).unwrap(),
        );
    }
    scratch
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().map_or_else(
        || vec![list.as_f64().unwrap()],
        |items| items.iter().flat_map(numbers).collect(),
    )
}

#[test]
fn format_1_opens_whole() {
    let scratch = copy_of_fixture();
    let rows = |query: &str| scratch.sql("format-1.lance", query);
    assert_eq!(scratch.run(&["verify", "format-1.lance", "--json"]).json()["payloads"], 10);
    assert_eq!(
        rows(
            "SELECT id, text, audio['path'] LIKE '%.wav' AS named, level, channels(exact) AS channels, sample_rate(exact) AS rate FROM clips"
        ),
        [
            json!({ "id": "a", "text": "edited", "named": true, "level": 0.390_625, "channels": 1, "rate": 8000 }),
            json!({ "id": "b", "text": "two", "named": true, "level": 0.390_625, "channels": 2, "rate": 8000 }),
        ]
    );
    assert_eq!(
        scratch.sql_with("format-1.lance", "SELECT text FROM clips LIMIT 1", &["--at", "first"]),
        [json!({ "text": "one" })]
    );
    assert_eq!(rows("SELECT id FROM rejects"), [json!({ "id": "gone" })]);
    assert_eq!(
        rows("SELECT version, rows, tags FROM versions"),
        [
            json!({ "version": 1, "rows": 2, "tags": "first" }),
            json!({ "version": 2, "rows": 2, "tags": "" })
        ]
    );

    let stereo: Vec<_> = ramp().into_iter().flat_map(|sample| [sample, -sample]).collect();
    for (column, tolerance) in [("exact", 1e-7), ("pcm", 1e-7), ("half", 2e-4), ("byte", 2e-3)] {
        let stored = rows(&format!("SELECT to_list({column}, axes => 2) AS x FROM clips"));
        for (row, expected) in stored.iter().zip([ramp(), stereo.clone()]) {
            let found = numbers(&row["x"]);
            assert!(
                found.len() == expected.len()
                    && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance),
                "{column}"
            );
        }
    }

    let both = &rows(
        "SELECT to_list(spectrum) AS stored, to_list(spectrogram(exact, n_fft => 64, hop => 32, power => 1)) AS fresh FROM clips LIMIT 1",
    )[0];
    let (stored, fresh) = (numbers(&both["stored"]), numbers(&both["fresh"]));
    assert!(
        stored.len() == 13 * 33
            && stored.iter().zip(fresh).all(|(a, b)| (a - b).abs() < 0.025 * b + 2e-4)
    );
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let scratch = copy_of_fixture();
    for manifest in fs::read_dir(scratch.path("format-1.lance/_versions"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let (mut bytes, entry) = (fs::read(&manifest).unwrap(), b"wavefeed.format\x12\x011");
        while let Some(at) = bytes.windows(entry.len()).position(|window| window == entry) {
            bytes[at + entry.len() - 1] = b'9';
        }
        fs::write(manifest, bytes).unwrap();
    }
    for command in [
        &["sql", "format-1.lance", "SELECT 1"][..],
        &["build", "format-1.lance"],
        &["gc", "format-1.lance"],
    ] {
        scratch.run(command).fails_with(&["format 9", "upgrade wavefeed"]);
    }
}
