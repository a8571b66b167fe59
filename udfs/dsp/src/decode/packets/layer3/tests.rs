//! Made-up frames reach the codes and options that no one encoder uses. symphonia is the reference.

use std::iter::empty;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};

use super::*;

const FRAMES: usize = 150;

/// A frame of random bits, whose side information is valid and leaves room for its pairs.
fn frame(header: [u8; 4], unused: usize, random: &mut Random) -> Vec<u8> {
    let Header { kind, bytes, .. } = Header::parse(&header).unwrap();
    let (is_mpeg1, channels) = (kind.is_mpeg1(), if kind.is_mono { 1 } else { 2 });
    let granules = if is_mpeg1 { 2 } else { 1 };
    let mut bits = Vec::new();
    let mut put = |width: usize, values: Range<usize>| {
        let value = random.random_range(values);
        bits.extend((0..width).rev().map(|bit| (value >> bit & 1) as u8));
        value
    };
    put(if header[1] & 1 == 0 { 16 } else { 0 }, 0..1 << 16);
    let offset_bits = if is_mpeg1 { 9 } else { 8 };
    let earlier = put(offset_bits, 0..(unused + 1).min(1 << offset_bits));
    put(if is_mpeg1 { 7 + 2 * channels } else { channels }, 0..1 << 11);
    let share = (8 * (earlier + bytes - 40) / granules / channels).min(4096);
    for _ in 0..granules {
        // Half of the granules are long blocks. Both channels have the same.
        let block = put(0, 0..6).saturating_sub(2);
        for _ in 0..channels {
            let len = put(12, share * 3 / 4..share);
            let numbers =
                [(); 3].map(|()| put(0, 0..32)).map(|it| it + usize::from(it == 4 || it == 14));
            let most_bits = if numbers.iter().all(|&number| number < 16) { 21 } else { 47 };
            put(9, 0..((len - 150) / most_bits).min(289));
            put(8, 0..256);
            put(if is_mpeg1 { 4 } else { 9 }, 0..512);
            if block == 0 {
                put(1, 0..1);
            } else {
                put(4, 8 | block << 1..(8 | block << 1) + 1);
            }
            for &number in &numbers[..if block == 0 { 3 } else { 2 }] {
                put(5, number..number + 1);
            }
            put(if block == 0 { 7 } else { 9 }, 0..512);
            put(if is_mpeg1 { 3 } else { 2 }, 0..8);
        }
    }
    let mut frame = header.to_vec();
    frame.extend(bits.chunks(8).map(|bits| bits.iter().fold(0, |byte, bit| byte << 1 | bit)));
    // The longest codes are mostly zeros.
    let ones = random.random_range(0.1..0.6);
    frame.resize_with(bytes, || {
        (0..8).fold(0, |byte, _| byte << 1 | u8::from(random.random_bool(ones)))
    });
    frame
}

#[test]
fn every_rate_mode_and_table_gives_the_bits_of_symphonia() {
    let mut random = Random::seed_from_u64(1);
    // MPEG-1, 2 and 2.5, the second with checksums; and mono, stereo, joint and mid-side stereo.
    let formats = [0xfb, 0xf2, 0xe3].into_iter();
    let rates = formats.flat_map(|format| [0xe0, 0xe4, 0xe8].map(|rate| (format, rate)));
    for header in rates.flat_map(|(a, b)| [0xc0, 0x00, 0x40, 0x60].map(|mode| [0xff, a, b, mode])) {
        let parsed = Header::parse(&header).unwrap();
        let registry = symphonia::default::get_codecs();
        let mut theirs =
            registry.make_audio_decoder(&parsed.params(), &Default::default()).unwrap();
        let mut ours = Layer3::new(parsed.kind.rate, parsed.kind.is_mono);
        for index in 0..FRAMES {
            let frame = frame(header, ours.unused, &mut random);
            let case = format!("frame {index} of {header:x?}");
            let frames = ours.decode_after(empty(), &frame).expect(&case);
            let (mut found, mut expected) = (Vec::new(), Vec::<f32>::new());
            ours.append(0..frames as usize, &mut found);
            let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, &frame);
            theirs.decode_ref(&packet).expect(&case).copy_to_vec_interleaved(&mut expected);
            let bits = bytemuck::cast_slice::<f32, u32>;
            assert!(bits(&found) == bits(&expected), "{case}");
        }
    }
}
