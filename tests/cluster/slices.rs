//! `build --shard`.

use serde_json::Value;

use super::{AUGMENTED, Process, assert_equals_local_build, counts};
use crate::support::{Corpus, MANIFEST};

/// Runs the jobs at the same time.
fn run_slices(corpus: &Corpus, slices: &[&str]) -> Vec<Value> {
    let start = |slice: &&str| {
        let args =
            ["build", MANIFEST, "data.lance", "--sql", AUGMENTED, "--shard", slice, "--json"];
        Process::start(&corpus.scratch, &args)
    };
    let jobs: Vec<_> = slices.iter().map(start).collect();
    jobs.into_iter().map(|job| job.finish().json()).collect()
}

#[test]
fn after_every_slice_the_plain_build_computes_nothing() {
    let corpus = Corpus::new(30);
    for report in run_slices(&corpus, &["0/3", "1/3", "2/3"]) {
        assert_eq!((counts(&report), &report["committed"]), ([10, 0, 0], &false.into()));
    }
    corpus.scratch.run(&["gc", "data.lance"]).fails_with(&["has no version yet"]);
    assert_eq!(counts(&corpus.build(AUGMENTED)), [0, 30, 0]);
    assert_equals_local_build(&corpus, AUGMENTED);
}

#[test]
fn the_plain_build_computes_the_slice_of_a_job_that_never_ran() {
    let corpus = Corpus::new(30);
    run_slices(&corpus, &["0/3", "2/3"]);
    assert_eq!(counts(&run_slices(&corpus, &["0/3"])[0]), [0, 10, 0]);
    assert_eq!(counts(&corpus.build(AUGMENTED)), [10, 20, 0]);
    assert_equals_local_build(&corpus, AUGMENTED);
}

#[test]
fn slices_outlive_a_build_of_another_recipe_until_gc_is_told_to_drop_them() {
    let corpus = Corpus::new(6);
    let gc = |options: &[&str]| {
        corpus.scratch.run(&[&["gc", "data.lance", "--json"], options].concat()).json()
    };
    let written = run_slices(&corpus, &["0/1"])[0]["bytes_written"].clone();
    corpus.build("SELECT id FROM manifest");
    assert_eq!(gc(&[])["bytes_unfinished"], written);
    assert_eq!(counts(&run_slices(&corpus, &["0/1"])[0]), [0, 6, 0]);
    assert_eq!(gc(&["--unfinished"])["bytes_freed"], written);
    assert!(corpus.packs().is_empty());
}

#[test]
fn a_slice_past_the_count_is_a_wrong_call() {
    let run = Corpus::new(1).scratch.run(&["build", MANIFEST, "data.lance", "--shard", "3/3"]);
    assert!(run.code == Some(2) && run.stderr.contains("from 0 to N - 1"), "{run:?}");
}
