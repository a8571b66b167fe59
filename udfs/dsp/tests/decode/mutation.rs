//! Randomly corrupted files give samples or an error. Set `PROPTEST_CASES` for a longer run.

use std::io::Cursor;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use wavefeed_dsp::{AudioReader, DecodeError};

use crate::support::*;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() }
}

/// A small file for each parser.
static FILES: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(|| {
    let audio = Audio::new(700, 8000, 2);
    let fields =
        "sample_rate -i 8000\nchannel_count -i 2\nsample_n_bytes -i 2\nsample_count -i 700";
    let encoded = [
        "-c:a pcm_s24le -f wav",
        "-rf64 always -f wav",
        "-c:a adpcm_ms -block_size 128 -f wav",
        "-c:a adpcm_ima_wav -block_size 128 -f wav",
        "-f w64",
        "-f aiff",
        "-c:a adpcm_ima_qt -f aiff",
        "-f caf",
        "-c:a alac -f caf",
        "-f au",
        "-frame_size 192 -metadata_header_padding 0 -f flac",
        "-f mp3",
        "-c:a libopus -f ogg",
        "-c:a libopus -f webm",
        "-c:a aac -f ipod",
        "-c:a aac -movflags frag_keyframe+empty_moov -f mp4",
        "-c:a alac -movflags faststart -f ipod",
        "-c:a aac -f adts",
        "-c:a libvorbis -f ogg",
        "-c:a pcm_s16le -f matroska",
    ]
    .map(|options| (options, audio.encode(options)));
    encoded.into_iter().chain([("SPHERE", sphere(fields, &audio.bytes()))]).collect()
});

#[derive(Clone, Debug)]
enum Fault {
    Overwrite(Vec<u8>),
    Insert(Vec<u8>),
    Remove(usize),
    Cut,
}

fn fault() -> impl Strategy<Value = Fault> {
    let byte = || prop_oneof![any::<u8>(), prop::sample::select(&[0, 1, 0x7f, 0x80, 0xff, b'9'])];
    prop_oneof![
        4 => prop::collection::vec(byte(), 1..3).prop_map(Fault::Overwrite),
        3 => (byte(), 1usize..9).prop_map(|(byte, len)| Fault::Overwrite(vec![byte; len])),
        1 => prop::collection::vec(byte(), 1..9).prop_map(Fault::Insert),
        1 => (1usize..200).prop_map(Fault::Remove),
        1 => Just(Fault::Cut),
    ]
}

/// Most faults fall near the start, where the headers are.
fn faults() -> impl Strategy<Value = Vec<(usize, Index, Fault)>> {
    let reach = prop::sample::select(&[64, 160, usize::MAX]);
    prop::collection::vec((reach, any::<Index>(), fault()), 1..4)
}

fn mutated(file: &[u8], faults: &[(usize, Index, Fault)]) -> Vec<u8> {
    let mut file = file.to_vec();
    for (reach, index, fault) in faults {
        let at = index.index(file.len().min(*reach) + 1);
        let (removed, added) = match fault {
            Fault::Overwrite(bytes) => (bytes.len(), &bytes[..]),
            Fault::Insert(bytes) => (0, &bytes[..]),
            Fault::Remove(len) => (*len, &[][..]),
            Fault::Cut => (file.len(), &[][..]),
        };
        file.splice(at..file.len().min(at + removed), added.iter().copied());
    }
    file
}

fn check(file: Vec<u8>, start: Index) -> Result<(), DecodeError> {
    let mut reader = AudioReader::open(Cursor::new(file), None)?;
    let full = reader.read(0, None)?;
    assert_eq!(full.len() as u64, reader.frames()? * reader.channels() as u64);
    assert!(full.iter().all(|sample| sample.is_finite()));
    assert!(full.capacity() < 1 << 20);

    let start = start.index(full.len() / reader.channels() + 1);
    assert!(reader.read(start as u64, None).unwrap() == full[start * reader.channels()..]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_mutated_file_gives_consistent_samples_or_an_error(faults in faults(), start: Index) {
        for (name, file) in &*FILES {
            match check(mutated(file, &faults), start) {
                Err(DecodeError::Io(error)) => panic!("{name}: {error}"),
                Err(error) => prop_assert!(!error.to_string().contains("crashed"), "{name}"),
                Ok(()) => {}
            }
        }
    }
}
