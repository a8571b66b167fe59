//! `build --add`, and columns from a table.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};
use wavefeed::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use wavefeed::{BuildRequest, Progress};

use super::WAVE;
use crate::support::{Corpus, MANIFEST};

fn add(corpus: &Corpus, column: &str) -> Value {
    corpus.scratch.build(&["data.lance", "--add", column])
}

fn add_scores(corpus: &Corpus, ids: &[&str]) -> Result<(), String> {
    let scores = Int64Array::from_iter_values(0..ids.len() as i64);
    let columns = [
        ("score", Arc::new(scores) as ArrayRef),
        ("id", Arc::new(StringArray::from(ids.to_vec()))),
    ];
    let request = BuildRequest {
        dataset: corpus.scratch.path("data.lance"),
        add_columns: Some(RecordBatch::try_from_iter(columns).unwrap()),
        ..BuildRequest::default()
    };
    wavefeed::build(&request, &Progress::default()).map(drop).map_err(|error| error.to_string())
}

fn column(corpus: &Corpus, expression: &str) -> Value {
    let rows = corpus.scratch.sql("data.lance", &format!("SELECT {expression} AS x FROM clips"));
    rows.iter().map(|row| row["x"].clone()).collect()
}

#[test]
fn a_column_is_added_from_stored_values_alone_and_lasts_through_updates() {
    let mut corpus = Corpus::new(4);
    corpus.build(WAVE);
    let (packs, [here, away]) =
        (corpus.packs(), ["corpus", "away"].map(|it| corpus.scratch.path(it)));
    fs::rename(&here, &away).unwrap();
    let dry = corpus.scratch.build(&["data.lance", "--add", "peak(wave) AS top", "--dry-run"]);
    assert_eq!(dry["dry_run"]["reasons"], json!({ "top": { "new": 4 } }));
    let report = add(&corpus, "rms_db(wave) AS level, n * 2 AS twice");
    assert_eq!((&report["columns"], &report["version"]), (&json!({ "level": 4 }), &json!(2)));
    add(&corpus, "level - avg(level) OVER (PARTITION BY n % 2) AS above");
    assert_eq!(corpus.packs(), packs);
    add(&corpus, "log_mel(wave) AS mel");

    fs::rename(&away, &here).unwrap();
    assert_eq!(corpus.scratch.build(&["data.lance"])["committed"], false);
    corpus.add(4, 3000);
    corpus.save();
    let report = corpus.scratch.build(&["data.lance"]);
    assert_eq!(report["columns"], json!({ "wave": 1, "level": 1, "mel": 1 }));
    let restated = format!(
        "SELECT id, n, wave, level, n * 2 AS twice, level - avg(level) OVER (PARTITION BY n % 2) AS above,
                log_mel(wave) AS mel FROM (SELECT *, rms_db(wave) AS level FROM ({WAVE})) ORDER BY n"
    );
    corpus.scratch.build(&[MANIFEST, "fresh.lance", "--sql", &restated]);
    assert!(corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("fresh.lance", None));
}

#[test]
fn an_added_column_can_be_replaced_and_dropped() {
    let corpus = Corpus::new(2);
    corpus.build(WAVE);
    add(&corpus, "n + 1 AS next");
    add(&corpus, "n + 2 AS Next");
    assert_eq!(column(&corpus, "next"), json!([2, 3]));
    add(&corpus, "rank() OVER (ORDER BY peak(wave) * 0 - n) AS place");
    assert_eq!(column(&corpus, "place"), json!([2, 1]));
    corpus.scratch.build(&["data.lance", "--drop", "next", "--drop", "place"]);
    assert_eq!(corpus.open().schema().fields().len(), 3);
    assert_eq!(corpus.scratch.build(&["data.lance"])["committed"], false);
}

#[test]
fn a_row_keeps_its_other_columns_if_an_added_one_fails() {
    let corpus = Corpus::new(3);
    corpus.build(WAVE);
    let failing = "peak(channel(wave, CASE WHEN n = 1 THEN 5 ELSE 0 END)) AS loudest";
    let run = corpus.scratch.run(&["build", "data.lance", "--add", failing]);
    assert!(run.stderr.contains("`loudest` is null in 1 of the rows") && run.stderr.contains("c1"));
    assert_eq!(column(&corpus, "loudest IS NULL"), json!([false, true, false]));
    assert_eq!(corpus.scratch.build(&["data.lance"])["committed"], false);
}

#[test]
fn a_wrong_addition_changes_nothing() {
    let corpus = Corpus::new(2);
    corpus.build(WAVE);
    add(&corpus, "rms_db(wave) AS level");
    let cases: &[([&str; 2], &[&str])] = &[
        (["--add", "peak(wave)"], &["needs a name", "peak(wave) AS name"]),
        (["--add", "peak(wav) AS top"], &["no column `wav`", "`top`"]),
        (["--add", "1 AS n"], &["`n` is both"]),
        (["--add", "1 AS a FROM clips WHERE false"], &["FROM"]),
        (["--add", "unnest([1, 2]) AS a"], &["one value for each row"]),
        (["--sql", "SELECT id FROM manifest"], &["no column `wave`", "--drop"]),
    ];
    for (options, phrases) in cases {
        corpus.scratch.run(&[&["build", "data.lance"], &options[..]].concat()).fails_with(phrases);
    }
    for (options, phrase) in
        [(["--add", "1 AS a, 2 AS a"], "twice"), (["--drop", "wave"], "not an added")]
    {
        let run = corpus.scratch.run(&[&["build", "data.lance"], &options[..]].concat());
        assert!(run.code == Some(2) && run.stderr.contains(phrase), "{}", run.stderr);
    }
    assert_eq!(corpus.open().version(), 2);
}

#[test]
fn a_table_is_joined_on_id_now_and_in_later_builds() {
    let mut corpus = Corpus::new(3);
    corpus.build(WAVE);
    let packs = corpus.packs();
    assert!(add_scores(&corpus, &["c1", "c1"]).unwrap_err().contains("the id c1 twice"));
    assert!(add_scores(&corpus, &["c1.wav"]).unwrap_err().contains("such ids as c1.wav"));
    add_scores(&corpus, &["c2", "c3", "c0"]).unwrap();
    assert_eq!((column(&corpus, "score"), corpus.packs()), (json!([2, null, 0]), packs));
    add(&corpus, "score * 10 AS tens");
    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    corpus.rows.remove(0);
    corpus.add(3, 2000);
    corpus.save();
    corpus.scratch.build(&["data.lance"]);
    assert_eq!(column(&corpus, "tens"), json!([null, 0, 10]));
}
