//! A feed that finds its packs in the page cache maps them, and stays as safe as it was.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use wavefeed::{Feed, FeedOptions};
use wavefeed_files::{File, MapGuard};

use super::{epoch, of_size};
use crate::support::Corpus;

const CROPS: &str = "SELECT id, crop(x, 3000) AS y FROM clips";
const WHOLE: &str = "SELECT id, x FROM clips";

/// Short clips of odd lengths, which share one pack.
fn stored(encoding: &str) -> (Corpus, PathBuf) {
    let corpus = Corpus::of_lengths([9001, 5000, 2100, 7003, 12_000, 8000]);
    corpus.build(&format!(
        "SELECT id, quantize(decode_audio(audio), '{encoding}') AS x FROM manifest"
    ));
    let largest = corpus.packs().into_iter().max_by_key(|&(_, size)| size).unwrap().0;
    let path = corpus.scratch.path("data.lance/_blobs").join(largest);
    (corpus, path)
}

fn is_mapped(pack: &Path) -> bool {
    let name = pack.file_name().unwrap().to_str().unwrap();
    fs::read_to_string("/proc/self/maps").unwrap().contains(name)
}

/// A feed that has run long enough to map its packs, and the number of its next epoch.
fn running(corpus: &Corpus, pack: &Path, query: &str) -> (Feed, u64) {
    fs::read(pack).unwrap();
    // Some file systems cannot tell what is in the page cache, and their packs are never mapped.
    let can_map = File::open(pack).unwrap().read_if_cached(&mut [0], 0);
    let mut feed = corpus.feed(query, FeedOptions { threads: Some(2), ..of_size(2) });
    for epochs in 1..1000 {
        epoch(&mut feed);
        if epochs >= 60 && is_mapped(pack) == can_map {
            return (feed, epochs);
        }
    }
    panic!("{query} never maps its pack");
}

#[test]
fn mapped_packs_give_the_batches_that_reads_give() {
    for encoding in ["f32", "f16", "i16", "u8", "flac"] {
        let (corpus, pack) = stored(encoding);
        for query in [CROPS, WHOLE] {
            let (mut feed, next) = running(&corpus, &pack, query);
            let mut fresh = corpus.feed(query, of_size(2));
            fresh.set_epoch(next);
            (0..5).for_each(|_| assert!(epoch(&mut feed) == epoch(&mut fresh), "{encoding}"));
            drop(feed);
            assert!(!is_mapped(&pack));
        }
    }
}

#[test]
fn a_pack_that_is_cut_under_a_running_feed_is_an_error() {
    let (corpus, pack) = stored("f16");
    let intact = fs::read(&pack).unwrap();
    for query in [CROPS, WHOLE] {
        for size in [0, 100, 8192, 9000, intact.len() as u64 - 3000] {
            fs::write(&pack, &intact).unwrap();
            let (mut feed, next) = running(&corpus, &pack, query);
            let mut fresh = corpus.feed(query, of_size(2));
            fresh.set_epoch(next);
            let expected = Vec::from_iter((0..100).flat_map(|_| epoch(&mut fresh)));
            drop(fresh);

            OpenOptions::new().write(true).open(&pack).unwrap().set_len(size).unwrap();
            let found = (0..100).flat_map(|_| Vec::from_iter(feed.epoch()));
            let error = found.zip(expected).find_map(|(found, expected)| {
                found.map(|found| assert!(found == expected, "{query} cut to {size}")).err()
            });
            let error = error.unwrap().to_string();
            assert!(error.starts_with("row c") && error.contains("cannot read"), "{error}");
        }
    }
}

#[test]
fn a_whole_payload_is_checked_at_every_read_of_a_map() {
    let (corpus, pack) = stored("f16");
    let (mut feed, _) = running(&corpus, &pack, WHOLE);
    let flipped = [fs::read(&pack).unwrap()[10] ^ 1];
    OpenOptions::new().write(true).open(&pack).unwrap().write_all_at(&flipped, 10).unwrap();
    let error = (0..10).find_map(|_| feed.epoch().find_map(Result::err)).unwrap();
    assert!(error.to_string().contains("checksum"), "{error}");
}

#[test]
fn no_cut_before_or_during_a_read_of_a_map_passes() {
    let folder = tempfile::tempdir().unwrap();
    let (path, guard) = (folder.path().join("file"), MapGuard::new().unwrap());
    // The cut at 70,050 raises no signal for these bytes, and turns half of them to zeros.
    let range = 70_000..70_100;
    for size in [0, 65_536, 70_050, 299_999] {
        for is_during in [false, true] {
            fs::write(&path, vec![7; 300_000]).unwrap();
            let map = File::open(&path).unwrap().map().unwrap();
            assert_eq!(map.read(&guard, range.clone(), <[u8]>::to_vec), Some(vec![7; 100]));
            let cut = || OpenOptions::new().write(true).open(&path).unwrap().set_len(size).unwrap();
            if !is_during {
                cut();
            }
            let read = map.read(&guard, range.clone(), |bytes| {
                cut();
                std::hint::black_box(bytes.to_vec())
            });
            assert_eq!(read, None, "cut to {size}");
        }
    }
}
