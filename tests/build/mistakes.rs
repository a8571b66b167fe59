//! Bad input gets a message that names the place and the remedy, and costs the user nothing.

use std::fs;

use serde_json::json;

use super::{MEL, WAVE};
use crate::support::{Corpus, MANIFEST};

#[test]
fn missing_truncated_and_empty_files_become_rejects_until_they_are_mended() {
    let corpus = Corpus::new(6);
    let (scratch, whole) =
        (&corpus.scratch, fs::read(corpus.scratch.path("corpus/audio/c2.wav")).unwrap());
    fs::remove_file(scratch.path("corpus/audio/c1.wav")).unwrap();
    scratch.write("corpus/audio/c2.wav", &whole[..whole.len() / 2]);
    scratch.write("corpus/audio/c3.wav", "");

    // The filter needs each header, so that is where these rows fail in the second recipe.
    for recipe in [MEL, &format!("{MEL} WHERE duration < 30")] {
        let run = scratch.run(&["build", MANIFEST, "data.lance", "--sql", recipe, "--json"]);
        assert!(run.stderr.contains("FROM rejects"), "{}", run.stderr);
        let report = run.json();
        assert_eq!((&report["rows"], &report["rejected"]), (&json!(3), &json!(3)));
        let rejects = scratch.sql("data.lance", "SELECT * FROM rejects");
        for (reject, (id, phrase)) in
            rejects.iter().zip([("c1", "does not exist"), ("c2", "truncated"), ("c3", "empty")])
        {
            assert_eq!(reject["id"], id);
            assert!(reject["path"].as_str().unwrap().ends_with(&format!("{id}.wav")));
            assert!(reject["reason"].as_str().unwrap().contains(phrase), "{reject}");
        }
    }

    scratch.write("corpus/audio/c2.wav", whole);
    let report = scratch.build(&["data.lance"]);
    assert_eq!((&report["computed"], &report["rejected"]), (&json!(1), &json!(2)));
}

#[test]
fn a_query_says_when_a_duration_is_null_for_a_broken_file() {
    let corpus = Corpus::new(2);
    corpus.scratch.write("corpus/audio/c1.wav", "not sound");
    let run = corpus.scratch.run(&[
        "sql",
        MANIFEST,
        "SELECT count(duration) AS n FROM manifest",
        "--format",
        "csv",
    ]);
    assert!(run.stderr.contains("c1.wav"), "{}", run.stderr);
    assert_eq!(run.ok(), "n\n1\n");
}

#[test]
fn a_missing_manifest_is_named() {
    let corpus = Corpus::new(1);
    corpus
        .scratch
        .run(&["build", "absent.jsonl", "data.lance", "--sql", MEL])
        .fails_with(&["absent.jsonl", "check the path"]);
    assert!(!corpus.scratch.path("data.lance").exists());
}

#[test]
fn a_malformed_manifest_line_is_named() {
    let corpus = Corpus::new(2);
    corpus.scratch.write(
        MANIFEST,
        format!("{}\n{{\"audio_filepath\": \n{}\n", corpus.rows[0], corpus.rows[1]),
    );
    corpus
        .scratch
        .run(&["build", MANIFEST, "data.lance", "--sql", MEL])
        .fails_with(&["clips.jsonl", "line 2"]);
    assert!(!corpus.scratch.path("data.lance").exists());
}

#[test]
fn a_wrong_recipe_is_refused_before_anything_is_made() {
    let corpus = Corpus::new(2);
    let cases: &[(&str, &[&str])] = &[
        (
            "SELECT id, log_mell(decode_audio(audio)) AS x FROM manifest",
            &["'log_mell' at line 1, column 12", "log_mel'"],
        ),
        (
            "SELECT id,\n  log_mel(decode_audio(audio), nmels => 3) AS x FROM manifest",
            &["line 2, column 3", "`nmels`", "`n_mels`"],
        ),
        ("SELECT id, log_mel(audio) AS x FROM manifest", &["call decode_audio"]),
        (
            "SELECT id, quantize(decode_audio(audio), 'f8') AS x FROM manifest",
            &["'f16'", "not 'f8'"],
        ),
        ("SELECT id, speeker FROM manifest", &["speeker", "speaker"]),
        ("SELECT text FROM manifest", &["must select a column `id`"]),
        ("SELECT 'same' AS id FROM manifest", &["rows 1 and 2", "same"]),
        ("SELECT id || uniform(0, 1) AS id FROM manifest", &["`id` cannot depend on uniform"]),
        ("SELECT id, random() AS r FROM manifest", &["random()", "uniform"]),
        ("SELECT id, now() AS t FROM manifest", &["now()"]),
        ("SELECT id, peak(decode_audio(audio)) * 0.5 FROM manifest", &["with AS"]),
        ("SELECT id, [decode_audio(audio)] AS x FROM manifest", &["a column of its own"]),
        ("SELECT id FROM clips", &["no table clips", "`manifest`"]),
        ("DELETE FROM manifest", &["can only read"]),
    ];
    for (recipe, phrases) in cases {
        corpus.scratch.run(&["build", MANIFEST, "data.lance", "--sql", recipe]).fails_with(phrases);
        assert!(!corpus.scratch.path("data.lance").exists(), "{recipe}");
    }
}

#[test]
fn a_path_that_holds_something_else_is_left_as_it_is() {
    let corpus = Corpus::new(1);
    let scratch = &corpus.scratch;
    scratch.write("notes/thesis.txt", "years of work");
    for taken in ["notes", "notes/thesis.txt"] {
        scratch.run(&["build", MANIFEST, taken, "--sql", MEL]).fails_with(&[
            taken,
            "left as it is",
            "new or empty folder",
        ]);
        scratch.run(&["gc", taken]).fails_with(&[taken, "not a wavefeed dataset"]);
    }
    scratch
        .run(&["build", MANIFEST, "notes/thesis.txt/data.lance", "--sql", MEL])
        .fails_with(&["notes/thesis.txt/data.lance", "is a file"]);
    assert_eq!(fs::read_dir(scratch.path("notes")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(scratch.path("notes/thesis.txt")).unwrap(), "years of work");
    scratch.run(&["sql", "absent.lance", "SELECT 1"]).fails_with(&["no dataset at absent.lance"]);
}

#[test]
fn a_wrong_call_exits_with_2() {
    let corpus = Corpus::new(1);
    for call in [
        &["build"][..],
        &["build", "data.lance"],
        &["build", MANIFEST, "data.lance"],
        &["build", "x", "--max-rejects", "many"],
    ] {
        assert_eq!(corpus.scratch.run(call).code, Some(2), "{call:?}");
    }
}

#[test]
fn too_many_rejects_commit_nothing_and_keep_the_work() {
    let corpus = Corpus::new(40);
    let scratch = &corpus.scratch;
    (0..11).for_each(|n| drop(scratch.write(&format!("corpus/audio/c{n}.wav"), "not sound")));
    let build = |more: &[&str]| {
        scratch.run(&[&["build", MANIFEST, "data.lance", "--sql", WAVE, "--json"], more].concat())
    };
    for limit in [&[][..], &["--max-rejects", "10"], &["--max-rejects", "27%"]] {
        build(limit).fails_with(&["11 of 40 rows failed", "c0.wav", "--max-rejects"]);
    }
    scratch.run(&["sql", "data.lance", "SELECT 1"]).fails_with(&["no version yet"]);
    let report = build(&["--max-rejects", "28%"]).json();
    assert_eq!((&report["rows"], &report["computed"]), (&json!(29), &json!(0)));
}

#[test]
fn with_the_audio_gone_a_build_fails_and_commits_nothing() {
    let corpus = Corpus::new(4);
    corpus.build(WAVE);
    let before = corpus.scratch.dump("data.lance", None);
    fs::remove_dir_all(corpus.scratch.path("corpus/audio")).unwrap();
    corpus
        .scratch
        .run(&["build", "data.lance"])
        .fails_with(&["4 of 4 rows failed", "does not exist"]);
    fs::remove_dir_all(corpus.scratch.path("corpus")).unwrap();
    corpus.scratch.run(&["build", "data.lance"]).fails_with(&["clips.jsonl is gone"]);
    assert_eq!(corpus.open().version(), 1);
    assert!(corpus.scratch.dump("data.lance", None) == before);
}

#[test]
fn losing_over_half_the_rows_needs_leave() {
    let corpus = Corpus::new(6);
    corpus.build(WAVE);
    let narrow = ["build", "data.lance", "--sql", &format!("{WAVE} WHERE n < 2"), "--json"];
    corpus.scratch.run(&narrow).fails_with(&["from 6 rows to 2", "--allow-shrink"]);
    assert_eq!(
        corpus.scratch.run(&[&narrow[..], &["--allow-shrink"]].concat()).json()["removed"],
        4
    );
    corpus.scratch.build(&[
        "data.lance",
        "--sql",
        &format!("{WAVE} WHERE false"),
        "--allow-shrink",
    ]);
    assert_eq!(
        corpus.scratch.sql("data.lance", "SELECT count(wave) AS n FROM clips"),
        [json!({ "n": 0 })]
    );
}

#[test]
fn no_query_writes_a_file() {
    let corpus = Corpus::new(1);
    for query in [
        "COPY manifest TO 'out.csv'",
        "SELECT * INTO other FROM manifest",
        "EXPLAIN ANALYZE INSERT INTO manifest SELECT * FROM manifest",
    ] {
        corpus.scratch.run(&["sql", MANIFEST, query]).fails_with(&[]);
    }
    assert!(!corpus.scratch.path("out.csv").exists());
}
