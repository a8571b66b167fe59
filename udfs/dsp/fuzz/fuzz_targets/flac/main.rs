//! Our FLAC decoder and symphonia's give the same samples for every valid stream.
//!
//! The input is a FLAC file. Its frames are renumbered and their checksums are recomputed, because
//! a mutated frame would otherwise be refused before its subframes are decoded.

#![no_main]

mod validity;

use libfuzzer_sys::fuzz_target;
use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi};
use symphonia::core::codecs::audio::well_known::CODEC_ID_FLAC;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia::core::io::Monitor;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::codecs::FlacDecoder;
use wavefeed_dsp_fuzz::{MAX_SAMPLES, abort_on_own_panics, decode};

/// The second byte of a frame, in a stream whose frames all have the same length except the last.
const FIXED_LENGTH: u8 = 0xf8;
/// The highest sample rate that `AudioReader` accepts.
const MAX_RATE: u32 = 768_000;

fuzz_target!(init: abort_on_own_panics(), |input: &[u8]| {
    compare(input);
});

fn compare(input: &[u8]) -> Option<()> {
    let mut stream_info = input.get(8..42)?.to_vec();
    // Allow frames of any size, and mark the total length as unknown.
    stream_info[7..10].fill(0xff);
    stream_info[13] &= 0xf0;
    stream_info[14..18].fill(0);
    let mut file = [b"fLaC\x80\0\0\x22", &stream_info[..]].concat();
    let mut params = AudioCodecParameters::new();
    params.for_codec(CODEC_ID_FLAC).with_extra_data(stream_info.into());
    let mut symphonia = FlacDecoder::try_new(&params, &Default::default()).ok()?;
    let params = symphonia.codec_params();
    params.sample_rate.filter(|&rate| rate <= MAX_RATE)?;
    let (channels, depth) = (params.channels.as_ref()?.count(), params.bits_per_sample?);

    let mut rest = &input[42..];
    let sync = rest[find_sync(rest)? + 1];
    let (mut expected, mut samples, mut lengths) = (Vec::new(), Vec::<f32>::new(), Vec::new());
    let mut has_false_sync = false;
    while let Some(start) = find_sync(rest) {
        let number = if sync == FIXED_LENGTH { lengths.len() } else { lengths.iter().sum() };
        let (header, len, body) = renumbered_header(&rest[start..], sync, number)?;
        let valid_bytes = validity::subframe_bytes(body, header[3], len, channels, depth);
        let subframes;
        (subframes, rest) = body.split_at(valid_bytes.or(find_sync(body)).unwrap_or(body.len()));
        let frame = with_checksum([&header, subframes].concat());
        has_false_sync |= find_sync(&frame[1..]).is_some();
        file.extend(&frame);

        let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, &frame);
        let Some(decoded) = valid_bytes.and_then(|_| symphonia.decode_ref(&packet).ok()) else {
            // There is nothing to compare with, but our decoder must not panic.
            return decode(&file).map(drop);
        };
        decoded.copy_to_vec_interleaved(&mut samples);
        expected.extend_from_slice(&samples);
        lengths.push(len);
        if expected.len() >= MAX_SAMPLES / 2 || (sync == FIXED_LENGTH && len != lengths[0]) {
            break;
        }
    }
    match decode(&file) {
        Some(samples) => {
            assert_eq!(samples.len(), expected.len(), "the length differs from symphonia's");
            for (index, (ours, theirs)) in samples.iter().zip(&expected).enumerate() {
                assert_eq!(ours, theirs, "sample {index} differs from symphonia's");
            }
        }
        // Audio that imitates many frame headers cannot be distinguished from damage.
        None => assert!(has_false_sync, "a valid stream is refused"),
    }
    Some(())
}

fn find_sync(bytes: &[u8]) -> Option<usize> {
    bytes.windows(2).position(|pair| matches!(pair, [0xff, 0xf8 | 0xf9]))
}

/// The header at the start of `bytes` with another sync code and number, the frame's length in
/// samples, and the bytes after the header.
fn renumbered_header(bytes: &[u8], sync: u8, number: usize) -> Option<(Vec<u8>, usize, &[u8])> {
    let &[_, _, sizes, layout, lead, ref rest @ ..] = bytes else { return None };
    let rest = rest.get((lead.leading_ones() as usize).saturating_sub(1)..)?;
    // Some codes for the length and the rate mean that the value follows the number.
    let (len, length_bytes) = match sizes >> 4 {
        1 => (192, 0),
        code @ 2..=5 => (144 << code, 0),
        6 => (usize::from(*rest.first()?) + 1, 1),
        7 => (usize::from(u16::from_be_bytes(*rest.first_chunk()?)) + 1, 2),
        code => (1 << code, 0),
    };
    let rate_bytes = match sizes & 15 {
        12 => 1,
        13 | 14 => 2,
        _ => 0,
    };
    let (values, rest) = rest.split_at_checked(length_bytes + rate_bytes)?;

    let number = char::from_u32(number as u32)?.to_string();
    let mut header = [&[0xff, sync, sizes, layout], number.as_bytes(), values].concat();
    let mut crc = Crc8Ccitt::new(0);
    crc.process_buf_bytes(&header);
    header.push(crc.crc());
    Some((header, len, rest.get(1..)?))
}

fn with_checksum(mut frame: Vec<u8>) -> Vec<u8> {
    let mut crc = Crc16Ansi::new(0);
    crc.process_buf_bytes(&frame);
    frame.extend(crc.crc().to_be_bytes());
    frame
}
