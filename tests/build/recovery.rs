//! `build` and `restore` get past a newest version whose files are cut, lost or overwritten.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{MEL, WAVE, manifest};
use crate::support::{Corpus, MANIFEST};

fn tables(corpus: &Corpus) -> Vec<PathBuf> {
    fs::read_dir(corpus.scratch.path("data.lance/data"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect()
}

fn cut(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
}

fn zero(path: &Path) {
    fs::write(path, vec![0; fs::read(path).unwrap().len()]).unwrap();
}

fn lose(path: &Path) {
    fs::remove_file(path).unwrap();
}

/// Version 1 is `MEL` and version 2 is `WAVE`, whose manifest or table is then harmed in each way.
fn damaged() -> impl Iterator<Item = Corpus> {
    let harms =
        [(true, cut as fn(&Path)), (true, zero), (false, cut), (false, zero), (false, lose)];
    harms.into_iter().map(|(is_manifest, harm)| {
        let corpus = Corpus::new(3);
        corpus.build(MEL);
        let old = tables(&corpus);
        corpus.build(WAVE);
        let table = tables(&corpus).into_iter().find(|table| !old.contains(table)).unwrap();
        harm(&if is_manifest { manifest(&corpus, 2) } else { table });
        corpus
    })
}

#[test]
fn a_damaged_version_is_named_in_plain_words_and_restore_goes_back() {
    for corpus in damaged() {
        let scratch = &corpus.scratch;
        for command in [
            &["sql", "data.lance", "SELECT id FROM clips"][..],
            &["verify", "data.lance"],
            &["gc", "data.lance"],
        ] {
            let run = scratch.run(command);
            run.fails_with(&["version 2", "cannot be read", "wavefeed restore"]);
            assert!(!run.stderr.contains(".rs") && !run.stderr.contains("Lance"), "{}", run.stderr);
        }
        assert_eq!(
            scratch.run(&["versions", "data.lance", "--json"]).json()["versions"][0]["version"],
            1
        );
        let first = scratch.dump("data.lance", Some(1));
        assert_eq!(scratch.run(&["restore", "data.lance", "1", "--json"]).json()["version"], 3);
        scratch.run(&["gc", "data.lance"]).ok();
        scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
        assert!(scratch.dump("data.lance", None) == first);
    }
}

#[test]
fn a_build_replaces_a_damaged_version_under_a_new_number() {
    for corpus in damaged() {
        let report = corpus.build(WAVE);
        assert_eq!((&report["version"], &report["committed"]), (&json!(3), &json!(true)));
        corpus.scratch.build(&[MANIFEST, "fresh.lance", "--sql", WAVE]);
        assert!(
            corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("fresh.lance", None)
        );
    }
}

#[test]
fn the_only_version_can_be_built_again() {
    let corpus = Corpus::new(2);
    corpus.build(MEL);
    cut(&tables(&corpus)[0]);
    assert_eq!(corpus.scratch.build(&["data.lance"])["version"], 2);
    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    cut(&manifest(&corpus, 2));
    assert_eq!(corpus.build(MEL)["version"], 3);
    corpus.scratch.run(&["verify", "data.lance"]).ok();
}
