//! `verify` and `gc`.

use std::fs;

use serde_json::{Value, json};
use wavefeed::FeedOptions;

use super::{MEL, WAVE};
use crate::support::Corpus;

fn gc(corpus: &Corpus, options: &[&str]) -> Value {
    corpus.scratch.run(&[&["gc", "data.lance", "--json"], options].concat()).json()
}

fn pack_bytes(corpus: &Corpus) -> u64 {
    corpus.packs().values().sum()
}

#[test]
fn verify_names_a_damaged_row_and_the_next_build_recomputes_it() {
    let corpus = Corpus::new(5);
    corpus.build(WAVE);
    let before = corpus.scratch.dump("data.lance", None);
    corpus.scratch.run(&["verify", "data.lance"]).ok();
    let pack = corpus.scratch.path("data.lance/_blobs").join(corpus.packs().pop_first().unwrap().0);
    let mut bytes = fs::read(&pack).unwrap();
    bytes[0] ^= 1;
    fs::write(&pack, bytes).unwrap();

    let run = corpus.scratch.run(&["verify", "data.lance"]);
    run.fails_with(&["1 of 5 payloads", "wavefeed build"]);
    assert!(run.stdout.starts_with("c0 (wave)"), "{}", run.stdout);
    assert_eq!(
        corpus.scratch.build(&["data.lance", "--dry-run"])["dry_run"]["reasons"]["wave"],
        json!({ "damaged": 1 })
    );
    assert_eq!(corpus.scratch.build(&["data.lance"])["computed"], 1);
    corpus.scratch.run(&["verify", "data.lance"]).ok();
    assert!(corpus.scratch.dump("data.lance", None) == before);
}

#[test]
fn a_lost_pack_is_named_to_readers_and_recomputed_without_being_asked() {
    let corpus = Corpus::new(3);
    corpus.build(WAVE);
    fs::remove_dir_all(corpus.scratch.path("data.lance/_blobs")).unwrap();
    // Lengths are in the table, so they are still known.
    assert_eq!(
        corpus.scratch.sql("data.lance", "SELECT max(frames(wave)) AS n FROM clips"),
        [json!({ "n": 1920 })]
    );
    corpus
        .scratch
        .run(&["sql", "data.lance", "SELECT peak(wave) FROM clips"])
        .fails_with(&[".blob", "wavefeed verify"]);
    assert_eq!(corpus.scratch.build(&["data.lance"])["computed"], 3);
}

#[test]
fn gc_takes_old_versions_and_orphans_but_not_what_a_tag_needs() {
    let corpus = Corpus::new(4);
    let tagged_bytes = corpus.build(MEL)["bytes"].as_u64().unwrap();
    corpus.scratch.run(&["tag", "data.lance", "paper"]).ok();
    corpus.build(&MEL.replace("'f16'", "'u8'"));
    let newest_bytes = corpus.build(WAVE)["bytes"].as_u64().unwrap();
    corpus
        .scratch
        .write("data.lance/_blobs/00000000-0000-4000-8000-000000000000.blob", "an orphan");
    let kept = [1, 3].map(|version| corpus.scratch.dump("data.lance", Some(version)));

    let packs = corpus.packs();
    assert_eq!(gc(&corpus, &["--dry-run", "--keep", "2"])["versions_removed"], json!([]));
    let forecast = gc(&corpus, &["--dry-run"]);
    assert_eq!(corpus.packs(), packs);
    assert_eq!(gc(&corpus, &[]), forecast);
    assert_eq!(forecast["versions_removed"], json!([2]));
    assert_eq!(pack_bytes(&corpus), tagged_bytes + newest_bytes);
    assert!([1, 3].map(|version| corpus.scratch.dump("data.lance", Some(version))) == kept);
    corpus.scratch.run(&["sql", "data.lance", "SELECT 1", "--at", "2"]).fails_with(&["no version"]);
}

#[test]
fn gc_repacks_a_mostly_dead_pack() {
    let corpus = Corpus::new(8);
    corpus.build(&MEL.replace("SELECT id,", "SELECT id, decode_audio(audio) AS wave,"));
    let live_bytes = corpus.build(MEL)["bytes"].as_u64().unwrap();
    let before = corpus.scratch.dump("data.lance", None);
    assert!(gc(&corpus, &[])["packs_repacked"].as_u64().unwrap() > 0);
    assert_eq!(pack_bytes(&corpus), live_bytes);
    assert!(corpus.scratch.dump("data.lance", None) == before);
    corpus.scratch.run(&["verify", "data.lance"]).ok();
    assert_eq!(corpus.build(MEL)["committed"], false);
}

#[test]
fn a_running_feed_is_undisturbed_by_a_build_and_a_gc() {
    let corpus = Corpus::new(40);
    corpus.build(WAVE);
    let options = FeedOptions { batch_size: Some(2), ..FeedOptions::default() };
    let expected: Vec<_> = corpus
        .feed("SELECT id, wave FROM clips", options.clone())
        .epoch()
        .map(Result::unwrap)
        .collect();

    let mut feed = corpus.feed("SELECT id, wave FROM clips", options);
    let mut epoch = feed.epoch();
    let first = epoch.next().unwrap().unwrap();
    corpus.build(MEL);
    assert_eq!(gc(&corpus, &[])["versions_in_use"], json!([1]));
    assert!([first].into_iter().chain(epoch.map(Result::unwrap)).eq(expected.clone()));
    // Starting over opens every pack anew.
    feed.set_epoch(0);
    assert!(feed.epoch().map(Result::unwrap).eq(expected));

    drop(feed);
    assert_eq!(gc(&corpus, &[])["versions_removed"], json!([1]));
}
