//! Datasets of many fragments, built a few rows at a time.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::MEL;
use crate::support::{Corpus, MANIFEST};

fn built(recipe: &str) -> Corpus {
    let corpus = Corpus::of_lengths([800; 60]);
    corpus.scratch.set_part_rows(Some(16));
    corpus.build(recipe);
    corpus
}

fn data_files(corpus: &Corpus) -> BTreeSet<PathBuf> {
    let files = fs::read_dir(corpus.scratch.path("data.lance/data")).unwrap();
    files.map(|file| file.unwrap().path()).collect()
}

fn json(corpus: &Corpus, command: &[&str]) -> Value {
    corpus.scratch.run(&[command, &["--json"]].concat()).json()
}

/// Also checks that the size of the parts is no part of the result.
#[track_caller]
fn assert_equals_fresh_build(corpus: &Corpus, recipe: &str) -> Value {
    corpus.scratch.set_part_rows(None);
    let _ = fs::remove_dir_all(corpus.scratch.path("fresh.lance"));
    let report = corpus.scratch.build(&[MANIFEST, "fresh.lance", "--sql", recipe]);
    assert!(corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("fresh.lance", None));
    corpus.scratch.set_part_rows(Some(16));
    report
}

#[test]
fn an_edit_writes_only_the_fragments_around_it() {
    let mut corpus = built(MEL);
    let first = corpus.scratch.dump("data.lance", None);
    assert!(data_files(&corpus).len() >= 10);
    type Edit = fn(&mut Corpus);
    let edits: [(Edit, &str, Value); 3] = [
        (
            |it| it.rows[30]["text"] = json!("clip xx"),
            "changed",
            json!([{ "id": "c30", "columns": ["text"] }]),
        ),
        (|it| drop(it.rows.remove(3)), "removed", json!(["c3"])),
        (
            |it| {
                it.add(60, 1600);
                it.rows.rotate_right(1);
            },
            "added",
            json!(["c60"]),
        ),
    ];
    for (edit, kind, expected) in edits {
        let before = data_files(&corpus);
        edit(&mut corpus);
        corpus.save();
        corpus.build(MEL);
        assert!((1..=3).contains(&data_files(&corpus).difference(&before).count()), "{kind}");
        let diff = json(&corpus, &["diff", "data.lance"]);
        for other in ["changed", "removed", "added"] {
            assert_eq!(diff[other], if other == kind { expected.clone() } else { json!([]) });
        }
        assert_equals_fresh_build(&corpus, MEL);
    }
    let counts =
        corpus.scratch.sql("data.lance", "SELECT [rows_added, rows_removed] AS n FROM versions");
    let counts: Value = counts.iter().map(|row| row["n"].clone()).collect();
    assert_eq!(counts, json!([[60, 0], [0, 0], [0, 1], [1, 0]]));
    assert!(corpus.scratch.dump("data.lance", Some(1)) == first);

    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    assert_eq!(json(&corpus, &["verify", "data.lance"])["payloads"], 60);
    assert_equals_fresh_build(&corpus, MEL);
}

#[test]
fn other_parts_or_another_order_compute_nothing() {
    let recipe = "SELECT id, 'train' AS split, audio, decode_audio(audio) AS wave FROM manifest";
    let mut corpus = built(recipe);
    corpus.scratch.set_part_rows(None);
    assert_eq!(corpus.build(recipe)["committed"], false);
    corpus.scratch.set_part_rows(Some(7));
    corpus.rows.sort_by_key(|row| row["n"].as_u64().unwrap() * 17 % 60);
    corpus.save();
    let report = corpus.build(recipe);
    assert_eq!((&report["computed"], &report["removed"]), (&json!(0), &json!(0)));
    assert_equals_fresh_build(&corpus, recipe);
}

#[test]
fn equal_cells_in_different_parts_are_computed_once() {
    let recipe = "SELECT id || value AS id, decode_audio(audio) AS wave
                  FROM manifest, range(2) ORDER BY value, n";
    let corpus = Corpus::of_lengths([800; 16]);
    corpus.scratch.set_part_rows(Some(16));
    assert_eq!(corpus.build(recipe)["computed"], 16);
    assert_eq!(corpus.build(recipe)["committed"], false);
}

#[test]
fn a_damaged_fragment_is_not_passed_on() {
    let mut corpus = built(MEL);
    let file = data_files(&corpus).pop_first().unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[10] ^= 1;
    fs::write(&file, bytes).unwrap();
    corpus.rows[0]["text"] = json!("edited");
    corpus.save();
    corpus.build(MEL);
    assert_eq!(json(&corpus, &["verify", "data.lance"])["damaged"], json!([]));
    assert_equals_fresh_build(&corpus, MEL);
}

#[test]
fn an_id_that_repeats_in_another_part_is_refused_before_any_work() {
    let corpus = Corpus::of_lengths([800; 40]);
    corpus.scratch.set_part_rows(Some(16));
    let recipe = "SELECT n % 35 AS id, decode_audio(audio) AS wave FROM manifest";
    let run = corpus.scratch.run(&["build", MANIFEST, "data.lance", "--sql", recipe]);
    run.fails_with(&["rows 1 and 36 the same id, 0"]);
    assert!(corpus.packs().is_empty());
}

#[test]
fn stages_rejects_and_added_columns_span_parts() {
    let staged = "SELECT id, n, w AS wave, rank() OVER (ORDER BY rms_db(w)) AS place
                  FROM (SELECT *, decode_audio(audio) AS w FROM manifest) WHERE peak(w) > 0.24 ORDER BY n";
    let corpus = Corpus::of_lengths([800; 60]);
    corpus.scratch.set_part_rows(Some(16));
    corpus.scratch.write("corpus/audio/c40.wav", "not audio");
    let (ours, whole) = (corpus.build(staged), assert_equals_fresh_build(&corpus, staged));
    for key in ["rows", "rejected", "stages", "filters", "columns"] {
        assert_eq!(ours[key], whole[key], "{key}");
    }
    assert_eq!(corpus.build(staged)["committed"], false);

    let added = "lag(n, 1, 0) OVER (ORDER BY n DESC) AS next, rms_db(wave) AS level";
    corpus.scratch.build(&["data.lance", "--add", added]);
    assert_equals_fresh_build(&corpus, &format!("SELECT *, {added} FROM ({staged}) ORDER BY n"));
}
