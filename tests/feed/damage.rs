//! No whole read delivers a damaged payload.

use std::fs;

use super::of_size;
use crate::support::Corpus;

#[test]
fn feeds_and_queries_refuse_a_flipped_byte_in_every_encoding() {
    // The longer clip is read in parts in every encoding.
    for samples in [500, 150_000] {
        for encoding in ["f32", "f16", "i16", "u8"] {
            let corpus = Corpus::of_lengths([samples]);
            corpus.build(&format!(
                "SELECT id, quantize(decode_audio(audio), '{encoding}') AS x FROM manifest"
            ));
            let (name, _) = corpus.packs().pop_first().unwrap();
            let path = corpus.scratch.path("data.lance/_blobs").join(name);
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

            let mut bytes = fs::read(&path).unwrap();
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
