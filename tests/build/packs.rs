//! A pack goes to the disk in blocks of 2 MiB, with a sync after every eight, and its end another way.

use std::fs;

use crate::support::{Corpus, with_index};

#[test]
fn a_pack_holds_its_samples_wherever_its_end_falls() {
    const BLOCK: usize = 2 << 20;
    for size in [BLOCK - 2, BLOCK, BLOCK + 2, BLOCK + 512, BLOCK + 4096, 8 * BLOCK, 9 * BLOCK + 6] {
        let bytes = (0..size).rev().find(|&bytes| with_index(bytes) <= size).unwrap();
        let corpus = Corpus::of_lengths([bytes / 2]);
        corpus.build("SELECT id, quantize(decode_audio(audio), 'i16') AS x FROM manifest");
        let read = |path: &str| fs::read(corpus.scratch.path(path)).unwrap();
        let packs: Vec<_> =
            corpus.packs().keys().map(|name| read(&format!("data.lance/_blobs/{name}"))).collect();
        let file = read("corpus/audio/c0.wav");
        assert_eq!(Vec::from_iter(packs.iter().map(Vec::len)), [size]);
        assert!(file.ends_with(&packs[0][..bytes]), "{bytes} bytes");
        corpus.scratch.run(&["verify", "data.lance"]).ok();
    }
}
