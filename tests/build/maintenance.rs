//! `verify` and `gc`.

use std::fs;

use serde_json::{Value, json};
use wavefeed::{Dataset, FeedOptions};

use super::{MEL, WAVE, manifest};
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
    let options = FeedOptions { batch_size: Some(2), ..FeedOptions::default() };
    let refusal = corpus.open().feed("SELECT id, crop(wave, 9) FROM clips", &options).unwrap_err();
    assert!(refusal.to_string().starts_with("row c0: "), "{refusal}");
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
    corpus
        .scratch
        .write("data.lance/_blobs/00000000-0000-4000-8000-000000000000.blob", "an orphan");
    let newest_bytes = corpus.build(WAVE)["bytes"].as_u64().unwrap();
    let kept = [1, 3].map(|version| corpus.scratch.dump("data.lance", Some(version)));

    let packs = corpus.packs();
    assert_eq!(gc(&corpus, &["--dry-run", "--keep", "2"])["versions_removed"], json!([]));
    let forecast = gc(&corpus, &["--dry-run", "--keep", "1"]);
    assert_eq!(corpus.packs(), packs);
    assert_eq!(gc(&corpus, &["--keep", "1"]), forecast);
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
    assert!(gc(&corpus, &["--older-than", "0"])["packs_repacked"].as_u64().unwrap() > 0);
    assert_eq!(pack_bytes(&corpus), live_bytes);
    assert!(corpus.scratch.dump("data.lance", None) == before);
    corpus.scratch.run(&["verify", "data.lance"]).ok();
    assert_eq!(corpus.build(MEL)["committed"], false);
}

#[test]
fn gc_merges_the_tiny_packs_of_many_small_updates() {
    let recipe = "SELECT id, quantize(decode_audio(audio), 'flac') AS wave FROM manifest";
    let mut corpus = Corpus::new(0);
    for n in 0..8 {
        corpus.add(n, 5000);
        corpus.save();
        corpus.build(recipe);
        if n == 6 {
            assert_eq!(gc(&corpus, &["--keep", "1"])["packs_repacked"], 0);
        }
    }
    let (bytes, before) = (pack_bytes(&corpus), corpus.scratch.dump("data.lance", None));
    assert_eq!(gc(&corpus, &[])["packs_repacked"], 0);
    assert_eq!(gc(&corpus, &["--keep", "1"])["packs_repacked"], 8);
    assert_eq!(Vec::from_iter(corpus.packs().into_values()), [bytes]);
    assert!(corpus.scratch.dump("data.lance", None) == before);
    corpus.scratch.run(&["verify", "data.lance"]).ok();
    assert_eq!(corpus.build(recipe)["committed"], false);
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
    assert_eq!(gc(&corpus, &["--keep", "1"])["versions_in_use"], json!([1]));
    assert!([first].into_iter().chain(epoch.map(Result::unwrap)).eq(expected.clone()));
    // Starting over opens every pack anew.
    feed.set_epoch(0);
    assert!(feed.epoch().map(Result::unwrap).eq(expected));

    drop(feed);
    assert_eq!(gc(&corpus, &["--keep", "1"])["versions_removed"], json!([1]));
}

#[test]
fn a_plain_gc_spares_recent_versions() {
    let corpus = Corpus::new(3);
    for recipe in [MEL, WAVE, "SELECT id FROM manifest"] {
        corpus.build(recipe);
    }
    let packs = corpus.packs();
    for options in [&[][..], &["--keep", "1", "--older-than", "0.5"]] {
        let report = gc(&corpus, options);
        assert_eq!(
            (&report["versions_recent"], &report["bytes_freed"]),
            (&json!([1, 2]), &json!(0))
        );
    }
    assert_eq!(corpus.packs(), packs);
    assert_eq!(gc(&corpus, &["--older-than", "0"])["versions_removed"], json!([1, 2]));
    assert!(corpus.packs().is_empty());
}

#[test]
fn gc_takes_nothing_from_a_folder_that_is_half_copied() {
    let corpus = Corpus::new(3);
    for recipe in [MEL, WAVE, &MEL.replace("'f16'", "'u8'")] {
        corpus.build(recipe);
    }
    let (root, aside) = (corpus.scratch.path("data.lance"), corpus.scratch.path("aside"));
    let files = |folder: &str| {
        let mut files = Vec::from_iter(
            fs::read_dir(root.join(folder)).unwrap().map(|file| file.unwrap().path()),
        );
        files.retain(|file| !file.ends_with("latest_version_hint.json"));
        files
    };
    for late in [vec![root.join("_versions")], files("_versions"), files("data")].concat() {
        // A version that no manifest names yet can be told from garbage only if it is the newest.
        if late.extension().is_some_and(|it| it == "manifest") && late != manifest(&corpus, 3) {
            continue;
        }
        fs::rename(&late, &aside).unwrap();
        let run = corpus.scratch.run(&["gc", "data.lance"]);
        if late.ends_with("_versions") {
            run.fails_with(&["has no version"]);
        }
        fs::rename(&aside, &late).unwrap();
        for version in ["1", "2", "3"] {
            corpus.scratch.run(&["verify", "data.lance", "--at", version]).ok();
        }
    }
}

#[test]
fn versions_can_be_listed_while_gc_drops_them() {
    let corpus = Corpus::new(1);
    corpus.build("SELECT id FROM manifest");
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for n in 0..12 {
                corpus.build(&format!("SELECT id, {n} AS n FROM manifest"));
                if n % 3 == 2 {
                    gc(&corpus, &["--keep", "1"]);
                }
            }
        });
        while !writer.is_finished() {
            let listed = corpus.open().sql("SELECT version FROM versions").unwrap().collect_all();
            assert!(listed.unwrap().num_rows() > 0);
        }
    });
}

#[test]
fn a_saved_state_resumes_across_a_repack() {
    let corpus = Corpus::new(8);
    corpus.build(&MEL.replace("SELECT id,", "SELECT id, decode_audio(audio) AS wave,"));
    corpus.build(MEL);
    let query = "SELECT id, crop(mel, 4) AS x, pick('clips', 'mel') AS y FROM clips";
    let options = FeedOptions { batch_size: Some(2), ..FeedOptions::default() };
    let (state, due) = {
        let mut feed = corpus.feed(query, options.clone());
        let mut epoch = feed.epoch();
        epoch.next();
        (epoch.feed().state(), Vec::from_iter(epoch.map(Result::unwrap)))
    };
    assert_eq!(gc(&corpus, &["--keep", "1"])["versions_removed"], json!([1, 2]));
    for version in [Some("2"), None] {
        let dataset = Dataset::open(corpus.scratch.path("data.lance"), version).unwrap();
        let mut feed = dataset.feed(query, &options).unwrap();
        feed.load_state(&state).unwrap();
        assert!(feed.epoch().map(Result::unwrap).eq(due.clone()));
    }
}
