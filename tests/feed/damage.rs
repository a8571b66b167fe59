//! No read delivers a damaged payload.

use std::fs;
use std::path::PathBuf;

use wavefeed::Batch;
use wavefeed_store::Store;
use wavefeed_tensor::{Packs, tensors};

use super::of_size;
use crate::support::Corpus;

#[test]
fn feeds_and_queries_refuse_a_flipped_byte_in_every_encoding() {
    // The longer clip is read in parts in every encoding.
    for samples in [500, 150_000] {
        for encoding in ["f32", "f16", "i16", "u8", "flac"] {
            let (corpus, path, mut bytes) = stored(encoding, samples);
            let first_error = |call: &str| {
                let feed =
                    corpus.open().feed(&format!("SELECT {call} AS y FROM clips"), &of_size(1));
                let batch = feed.map(|mut feed| feed.epoch().next().unwrap());
                batch.map_or_else(
                    |error| Some(error.to_string()),
                    |batch| Some(batch.err()?.to_string()),
                )
            };
            let calls = [
                "x",
                "gain(x, 1)",
                "quantize(x, 'f16')",
                "pad(x, 160000)",
                "crop(x, 160000)",
                "mix([x])",
            ];
            assert!(calls.iter().all(|call| first_error(call).is_none()));

            bytes[samples - 100] ^= 1;
            fs::write(&path, bytes).unwrap();
            for call in calls {
                let error = first_error(call).unwrap_or_default();
                assert!(error.contains("checksum"), "{call} of {samples} in {encoding}: {error}");
            }
            for call in ["rms_db(x)", "to_list(x, 1)"] {
                let query = format!("SELECT {call} FROM clips");
                corpus.scratch.run(&["sql", "data.lance", &query]).fails_with(&["checksum"]);
            }
        }
    }
}

/// A corpus whose one clip `c0` is stored in this encoding, with its pack's path and bytes.
fn stored(encoding: &str, samples: usize) -> (Corpus, PathBuf, Vec<u8>) {
    let corpus = Corpus::of_lengths([samples]);
    corpus.build(&format!(
        "SELECT id, quantize(decode_audio(audio), '{encoding}') AS x FROM manifest"
    ));
    let path = corpus.scratch.path("data.lance/_blobs").join(corpus.packs().pop_first().unwrap().0);
    let bytes = fs::read(&path).unwrap();
    (corpus, path, bytes)
}

fn crop(corpus: &Corpus, at: usize, length: usize) -> Result<Batch, String> {
    let query = format!("SELECT id, crop(x, {length}, at => {at}) AS y FROM clips");
    let mut feed = corpus.open().feed(&query, &of_size(1)).map_err(|error| error.to_string())?;
    feed.epoch().next().unwrap().map_err(|error| error.to_string())
}

#[test]
fn a_changed_byte_fails_the_crops_of_its_block_alone_and_names_the_row() {
    for encoding in ["f32", "f16", "i16", "u8", "flac"] {
        let (corpus, path, intact) = stored(encoding, 5 * 4096);
        let crops = || Vec::from_iter((0..5).map(|part| crop(&corpus, part * 4096, 4096)));
        let expected = crops();
        // The middle of the payload, its first byte, and the checksum of its last block.
        let last_entry = intact.len() - if encoding == "flac" { 8 } else { 4 };
        for (byte, part) in [(intact.len() / 2, 2), (0, 0), (last_entry, 4)] {
            let mut bytes = intact.clone();
            bytes[byte] ^= 4;
            fs::write(&path, bytes).unwrap();
            let mut found = crops();
            let error = found[part].clone().unwrap_err();
            assert!(error.starts_with("row c0: ") && error.contains("checksum"), "{error}");
            found[part] = expected[part].clone();
            assert!(found == expected, "byte {byte} in {encoding}");
        }
        corpus.scratch.run(&["verify", "data.lance"]).fails_with(&["1 of 1"]);
        assert_eq!(corpus.scratch.build(&["data.lance"])["computed"], 1);
        assert!(crops() == expected, "{encoding}");
    }
}

#[test]
fn no_damage_to_an_index_gives_wrong_values() {
    let (corpus, path, intact) = stored("flac", 3 * 4096);
    let expected = crop(&corpus, 4100, 100);
    for byte in intact.len() - 3 * 8..intact.len() {
        let mut bytes = intact.clone();
        bytes[byte] ^= 0x81;
        fs::write(&path, bytes).unwrap();
        // The crop needs the end of the first block, and the entry of the second.
        let is_needed = (4..16).contains(&(byte + 3 * 8 - intact.len()));
        match crop(&corpus, 4100, 100) {
            Err(error) => assert!(is_needed && error.contains("checksum"), "{error}"),
            found => assert!(!is_needed && found == expected),
        }
    }
}

#[test]
fn the_intact_blocks_of_another_payload_do_not_pass() {
    let (corpus, path, _) = stored("i16", 9000);
    corpus.record("c0", 99, 9000);
    corpus.scratch.build(&["data.lance"]);
    let name = corpus.packs().into_keys().find(|name| !path.ends_with(name)).unwrap();
    fs::copy(&path, path.with_file_name(name)).unwrap();
    assert!(crop(&corpus, 10, 10).unwrap_err().contains("checksum"));
}

#[test]
fn a_block_is_checked_once_and_vouches_for_no_other() {
    // Clips this short share a pack, and none ends at a multiple of a block.
    let corpus = Corpus::of_lengths([5000, 300, 2100, 5000]);
    corpus.build("SELECT id, quantize(decode_audio(audio), 'i16') AS x FROM manifest");
    let store = Store::open(&corpus.scratch.path("data.lance")).unwrap();
    let column = store.at(None).unwrap().parts(&["x"]).next().unwrap().unwrap().remove_column(0);
    let packs = Packs::default();
    store.register_packs(&packs).unwrap();

    for (tensor, has_full_block) in tensors(&column).flatten().zip([true, false, true, true]) {
        let (location, frames) = (tensor.location().unwrap(), tensor.format().frames);
        let path = store.packs_folder().join(location.pack.file_name());
        let flip_last_checksum = || {
            let mut bytes = fs::read(&path).unwrap();
            bytes[location.extent().end as usize - 1] ^= 1;
            fs::write(&path, bytes).unwrap();
        };
        let can_read = |part| tensor.slice(part).values(&packs).is_ok();
        flip_last_checksum();
        assert_eq!(can_read(0..10), frames == 5000);
        assert!(!can_read(frames - 10..frames));
        flip_last_checksum();
        assert!(can_read(frames - 10..frames));
        flip_last_checksum();
        assert_eq!(can_read(frames - 10..frames), has_full_block);
    }
}
