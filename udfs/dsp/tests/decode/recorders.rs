//! Files that real recorders and old encoders write, which only look damaged.

use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi, Crc32};
use symphonia::core::io::Monitor;

use crate::support::*;

#[test]
fn ogg_with_whole_pages_needs_no_end_flag() {
    for options in ["-c:a libopus -f ogg", "-c:a libvorbis -f ogg", "-c:a flac -f ogg"] {
        let flagged = Audio::new(120_100, 48_000, 1).encode(options);
        let last = memchr::memmem::rfind(&flagged, b"OggS").unwrap();
        let mut file = patched(&flagged, last + 22, &[0; 4]);
        file[last + 5] &= !4;
        let mut crc = Crc32::new(0);
        crc.process_buf_bytes(&file[last..]);
        let file = patched(&file, last + 22, &crc.crc().to_le_bytes());

        let (samples, trimmed) = (decode(&file), decode(&flagged));
        assert!(samples.starts_with(&trimmed), "{options}");
        assert!(samples.len() < trimmed.len() + 2048, "{options}");
        assert_refused(&file[..file.len() - 1], "truncated", options);
        assert_refused(&patched(&file, file.len() - 8, b"damage"), "damaged", options);
    }
}

#[test]
fn a_capture_may_stop_within_a_frame() {
    let audio = Audio::new(48_000, 48_000, 1);
    for (options, frame) in [("-write_xing 0 -f mp3", 1152), ("-c:a aac -f adts", 1024)] {
        let file = audio.encode(options);
        let whole = decode(&file);
        assert_reads_as(&file[..file.len() - 3], &whole[..whole.len() - frame], 0.0, options);
    }
}

#[test]
fn flac_may_number_its_frames_by_sample_without_the_flag() {
    let audio = Audio::new(1000, 16_000, 1);
    let packed = 16_000 << 44 | 15 << 36 | 1000u64;
    let sizes = [0, 16, 1, 0, 0, 0, 0, 0, 0, 0];
    let mut file = [&b"fLaC\x80\0\0\x22"[..], &sizes, &packed.to_be_bytes(), &[0; 16]].concat();
    let mut start = 0;
    for len in [100, 256, 16, 200, 228, 200] {
        let number = char::from_u32(start as u32).unwrap().to_string();
        let mut frame = [&[0xff, 0xf8, 0x60, 0x08], number.as_bytes(), &[(len - 1) as u8]].concat();
        let mut header_crc = Crc8Ccitt::new(0);
        header_crc.process_buf_bytes(&frame);
        // The subframe holds its samples verbatim.
        frame.extend([header_crc.crc(), 2]);
        frame.extend(audio.samples[start..][..len].iter().flat_map(|sample| sample.to_be_bytes()));
        let mut crc = Crc16Ansi::new(0);
        crc.process_buf_bytes(&frame);
        file.extend(frame.into_iter().chain(crc.crc().to_be_bytes()));
        start += len;
    }
    assert_reads_as(&file, &audio.floats(), 0.0, "whole");
    assert!(open(&file).read(400, Some(300)).unwrap() == audio.floats()[400..700]);
    assert_refused(&file[..file.len() - 100], "truncated", "cut");
}
