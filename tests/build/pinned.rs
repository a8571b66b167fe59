//! A version stays what it was when its tables and its audio files change.

use std::fs;

use serde_json::{Value, json};
use wavefeed::FeedOptions;

use super::WAVE;
use crate::support::{Corpus, MANIFEST, noise, wav};

fn at(corpus: &Corpus, version: &str, query: &str) -> Vec<Value> {
    corpus.scratch.sql_with("data.lance", query, &["--at", version])
}

fn build_with(corpus: &Corpus, table: &str) -> Value {
    corpus.scratch.build(&[MANIFEST, "data.lance", "--sql", WAVE, "--table", table])
}

#[test]
fn a_version_keeps_the_rows_of_its_tables() {
    let corpus = Corpus::new(2);
    corpus.scratch.write("weights.csv", "clip,weight\nc0,1\n");
    build_with(&corpus, "weights=weights.csv");
    assert_eq!(corpus.scratch.build(&["data.lance"])["committed"], false);
    corpus.scratch.write("weights.csv", "clip,weight\nc1,5\n");
    assert_eq!(corpus.scratch.build(&["data.lance"])["version"], 2);
    fs::remove_file(corpus.scratch.path("weights.csv")).unwrap();

    corpus.scratch.run(&["restore", "data.lance", "1"]).ok();
    corpus.scratch.run(&["gc", "data.lance", "--keep", "2"]).ok();
    let query = "SELECT id, weight FROM clips JOIN weights ON clip = id";
    assert_eq!(at(&corpus, "2", query), [json!({ "id": "c1", "weight": 5 })]);
    assert_eq!(at(&corpus, "3", query), [json!({ "id": "c0", "weight": 1 })]);
    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    let kept = fs::read_dir(corpus.scratch.path("data.lance/_wavefeed/attachments")).unwrap();
    assert_eq!(kept.count(), 1);
}

#[test]
fn another_dataset_is_named_by_its_version() {
    let corpus = Corpus::new(2);
    let build_other = |n: u32| {
        let sql = format!("SELECT id, {n} AS n FROM manifest LIMIT 1");
        corpus.scratch.build(&[MANIFEST, "other.lance", "--sql", &sql]);
    };
    build_other(1);
    build_with(&corpus, "other=other.lance");
    build_other(2);
    assert_eq!(corpus.scratch.build(&["data.lance"])["version"], 2);
    let query = "SELECT n FROM other";
    assert_eq!(
        [at(&corpus, "1", query), at(&corpus, "2", query)],
        [[json!({ "n": 1 })], [json!({ "n": 2 })]]
    );

    fs::remove_dir_all(corpus.scratch.path("other.lance")).unwrap();
    build_other(3);
    let run = corpus.scratch.run(&["sql", "data.lance", query, "--at", "1"]);
    run.fails_with(&["version 1 of", "other.lance", "is gone"]);
}

#[test]
fn a_referenced_file_that_has_changed_is_an_error_and_one_that_was_touched_is_not() {
    let corpus = Corpus::new(3);
    let recipe = "SELECT id, audio, windows(audio, 0.05) AS parts FROM manifest";
    corpus.build(recipe);
    let query = "SELECT peak(decode_audio(audio)) AS peak FROM clips";
    let before = at(&corpus, "1", query);
    corpus.record("c1", 1, 1760);
    assert_eq!(at(&corpus, "1", query), before);
    assert_eq!(corpus.build(recipe)["committed"], false);

    corpus.record("c1", 99, 1760);
    for query in [
        query,
        "SELECT id FROM clips WHERE frames(audio) > 0",
        "SELECT peak(decode_audio(parts[1].audio)) FROM clips",
    ] {
        corpus
            .scratch
            .run(&["sql", "data.lance", query])
            .fails_with(&["c1.wav has changed since version 1"]);
    }
    let options = FeedOptions { batch_size: Some(1), ..FeedOptions::default() };
    let refusal =
        corpus.open().feed("SELECT decode_audio(audio) AS x FROM clips", &options).unwrap_err();
    assert!(refusal.to_string().contains("c1.wav has changed"), "{refusal}");
    assert_eq!(corpus.build(recipe)["version"], 2);
    assert_ne!(at(&corpus, "2", query), before);
}

#[test]
fn picked_files_are_those_of_the_version_wherever_the_project_has_moved() {
    let corpus = Corpus::new(2);
    let scratch = &corpus.scratch;
    scratch.write("project/hum/one.wav", wav(16_000, 1, &noise(7, 50)));
    scratch.build(&[MANIFEST, "project/data.lance", "--sql", WAVE, "--table", "hum=project/hum"]);
    scratch.write("project/hum/added.wav", wav(16_000, 1, &noise(8, 60)));
    fs::rename(scratch.path("project"), scratch.path("moved")).unwrap();

    let query =
        "SELECT DISTINCT frames(pick('hum', draw => 'a')) + frames(pick('hum')) AS n FROM clips";
    assert_eq!(scratch.sql("moved/data.lance", query), [json!({ "n": 100 })]);
    scratch.write("moved/hum/one.wav", wav(16_000, 1, &noise(9, 50)));
    scratch.run(&["sql", "moved/data.lance", query]).fails_with(&["one.wav has changed"]);
    scratch.run(&["sql", "moved/data.lance", query, "--table", "hum=moved/hum"]).ok();
}
