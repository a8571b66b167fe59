//! MP3 has two decoders. Whichever reads a frame, the samples are those of symphonia alone, which
//! stored cells were computed from.

use std::io::Cursor;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::formats::MpaReader;

use crate::support::*;

/// The frames of a file that has no tags.
fn encode(audio: &Audio, options: &str) -> Vec<Vec<u8>> {
    let file = audio.encode(&format!("{options} -write_xing 0 -id3v2_version 0 -f mp3"));
    let stream = MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default());
    let mut reader = MpaReader::try_new(stream, Default::default()).unwrap();
    std::iter::from_fn(|| Some(reader.next_packet().unwrap()?.data.to_vec())).collect()
}

fn by_symphonia(frames: &[Vec<u8>]) -> Option<Vec<f32>> {
    let (mut params, registry) = (AudioCodecParameters::new(), symphonia::default::get_codecs());
    let decoder = registry.make_audio_decoder(params.for_codec(CODEC_ID_MP3), &Default::default());
    let (mut decoder, mut samples, mut all) = (decoder.unwrap(), Vec::<f32>::new(), Vec::new());
    for frame in frames {
        let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, frame);
        decoder.decode_ref(&packet).ok()?.copy_to_vec_interleaved(&mut samples);
        all.extend(&samples);
    }
    Some(all)
}

/// Checks a full read and a segment of a fresh reader. Returns whether the frames decode.
fn assert_as_symphonia(frames: &[Vec<u8>], case: &str) -> bool {
    let (file, bits) = (frames.concat(), bytemuck::cast_slice::<f32, u32>);
    let (found, expected) = (try_decode(&file, None).ok(), by_symphonia(frames));
    assert!(found.as_deref().map(bits) == expected.as_deref().map(bits), "{case}");
    let Some(expected) = expected else { return false };
    let mut reader = open(&file);
    let start = reader.frames().unwrap() * 2 / 3;
    let segment = reader.read(start, None).unwrap();
    assert!(bits(&segment) == bits(&expected[start as usize * reader.channels()..]), "{case}");
    true
}

#[test]
fn an_encoders_frames_keep_their_samples() {
    let audio = Audio::new(2 * 48_000, 48_000, 2);
    for options in [
        "-b:a 320k",
        "-ac 1 -b:a 64k",
        "-ar 44100 -q:a 2",
        "-ar 32000 -joint_stereo 0",
        "-ar 24000 -ac 1 -q:a 6",
        "-ar 22050 -b:a 8k",
        "-ar 8000 -q:a 0",
    ] {
        assert!(assert_as_symphonia(&encode(&audio, options), options));
    }
}

#[test]
fn rare_frames_among_common_ones_keep_their_samples() {
    const INTENSITY_STEREO: u8 = 0x10;
    let frames = encode(&Audio::new(20_000, 44_100, 2), "-b:a 96k");
    for index in 0..frames.len() - 4 {
        let mut changed = frames.clone();
        changed[index][3] |= INTENSITY_STEREO;
        assert!(assert_as_symphonia(&changed, &format!("intensity stereo in frame {index}")));
        assert!(assert_as_symphonia(&frames[index..], &format!("a capture from frame {index}")));
    }
}

#[test]
fn damage_within_a_frame_gives_the_same_samples_or_the_same_refusal() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for options in ["-b:a 96k", "-ac 1 -ar 22050 -b:a 32k"] {
        let frames = encode(&Audio::new(10_000, 44_100, 2), options);
        let decoded = (0..1000).filter(|case| {
            let mut changed = frames.clone();
            let frame = &mut changed[rng.random_range(0..frames.len())];
            // Half of the faults are in the side information or just after it.
            let reach = if rng.random() { 36 } else { frame.len() };
            frame[rng.random_range(4..reach)] ^= rng.random_range(1..=255);
            assert_as_symphonia(&changed, &format!("{options}, case {case}"))
        });
        assert!((500..1000).contains(&decoded.count()), "{options}");
    }
}
