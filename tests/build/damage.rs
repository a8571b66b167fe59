//! A damaged payload reaches neither a batch nor another dataset.

use std::fs;

use wavefeed::FeedOptions;

use super::WAVE;
use crate::support::Corpus;

/// A corpus whose `data.lance` has a wrong bit in the first sample of its one clip.
fn damaged() -> Corpus {
    let corpus = Corpus::new(1);
    corpus.build(WAVE);
    let pack = corpus.scratch.path("data.lance/_blobs").join(corpus.packs().pop_first().unwrap().0);
    let mut bytes = fs::read(&pack).unwrap();
    bytes[2] ^= 64;
    fs::write(&pack, bytes).unwrap();
    corpus
}

#[test]
fn a_build_checks_all_that_it_reads_and_is_right_once_its_source_is_repaired() {
    let corpus = damaged();
    let calls = [
        "wave",
        "rms_db(wave)",
        "crop(wave, 100, at => 'start')",
        "resample(wave, 8000)",
        "add_noise(crop(gain(wave, 0), 9), wave)",
    ];
    let build = |call: &str, dataset: &str| {
        let sql = format!("SELECT id, {call} AS x FROM manifest");
        corpus.scratch.run(&["build", "data.lance", dataset, "--sql", &sql, "--max-rejects", "9"])
    };
    for call in calls {
        build(call, "derived.lance").fails_with(&["checksum", "wavefeed verify"]);
    }
    corpus.scratch.run(&["verify", "data.lance"]).fails_with(&["1 of 1"]);
    corpus.scratch.build(&["data.lance"]);
    for dataset in ["derived.lance", "fresh.lance"] {
        build(calls[2], dataset).ok();
    }
    assert!(corpus.scratch.dump("derived.lance", None) == corpus.scratch.dump("fresh.lance", None));
}

#[test]
fn a_feed_takes_no_part_of_a_payload_that_verify_has_named() {
    let corpus = damaged();
    corpus.scratch.run(&["verify", "data.lance"]).fails_with(&["1 of 1"]);
    let options = FeedOptions { batch_size: Some(1), ..FeedOptions::default() };
    let refusal =
        corpus.open().feed("SELECT crop(wave, 100) AS x FROM clips", &options).unwrap_err();
    assert!(refusal.to_string().contains("checksum"), "{refusal}");
    assert_eq!(
        corpus.scratch.sql("data.lance", "SELECT frames(wave) AS n FROM clips")[0]["n"],
        1600
    );
}

#[test]
fn a_changed_byte_in_the_table_is_found_and_repaired() {
    let corpus = Corpus::new(1);
    corpus.build("SELECT id, text, decode_audio(audio) AS wave FROM manifest");
    let (scratch, data) = (&corpus.scratch, corpus.scratch.path("data.lance/data"));
    let table = fs::read_dir(data).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&table).unwrap();
    let text = bytes.windows(6).position(|text| text == b"clip 0").unwrap();
    bytes[text] = b'f';
    fs::write(&table, bytes).unwrap();
    scratch.run(&["verify", "data.lance"]).fails_with(&["version 1", "is damaged"]);
    let derived =
        ["build", "data.lance", "derived.lance", "--sql", "SELECT id, text FROM manifest"];
    scratch.run(&derived).fails_with(&["is damaged"]);
    assert_eq!(scratch.build(&["data.lance"])["version"], 2);
    assert_eq!(scratch.sql("data.lance", "SELECT text FROM clips")[0]["text"], "clip 0");
}
