//! Files that are built to mislead a parser. Add a test here for each finding of the fuzz targets.

use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi};
use symphonia::core::io::Monitor;

use crate::support::*;

/// A FLAC frame of 16-bit mono that stores `samples` (big-endian) uncompressed.
fn verbatim_frame(number: u8, samples: &[u8]) -> Vec<u8> {
    let mut frame = vec![0xff, 0xf8, 0x60, 0x08, number, (samples.len() / 2 - 1) as u8];
    let (mut header_crc, mut frame_crc) = (Crc8Ccitt::new(0), Crc16Ansi::new(0));
    header_crc.process_buf_bytes(&frame);
    frame.extend([header_crc.crc(), 0x02]);
    frame.extend(samples);
    frame_crc.process_buf_bytes(&frame);
    frame.extend(frame_crc.crc().to_be_bytes());
    frame
}

#[test]
fn flac_samples_that_imitate_a_last_frame_do_not_shorten_the_file() {
    let metadata = Audio::new(16, 8000, 1).encode("-f flac");
    let metadata = patched(&metadata[..42], 4, &[0x80]);
    for false_number in 0..3 {
        let samples = patched(&[1; 96], 70, &verbatim_frame(false_number, &[2; 4]));
        let frames = (0..).zip(samples.chunks(32)).map(|(n, samples)| verbatim_frame(n, samples));
        let file = [metadata.clone(), frames.flatten().collect()].concat();
        let to_float = |&sample| f32::from(i16::from_be_bytes(sample)) / 32768.0;
        let expected: Vec<f32> = samples.as_chunks().0.iter().map(to_float).collect();
        for stated in [0, 48] {
            let case = format!("false frame {false_number}, {stated} stated");
            assert_reads_as(&with_flac_length(&file, stated), &expected, 0.0, &case);
        }
    }
}

#[test]
fn quicktime_pcm_that_states_huge_packets_is_refused_before_they_are_allocated() {
    // Above 65,535 Hz, ffmpeg writes the form of the header that has this field.
    let audio = Audio::new(100, 96_000, 1);
    let file = audio.encode("-c:a pcm_s16le -f mov");
    assert_reads_as(&file, &audio.floats(), 0.0, "intact");
    let file = patched(&file, offset_of(&file, b"lpcm") + 64, &(1u32 << 24).to_be_bytes());
    assert_refused(&file, "packets of 16777216 samples", "huge packets");
}

#[test]
fn an_mp4_fragment_that_states_billions_of_packets_is_refused_before_they_are_counted() {
    let file = Audio::new(8000, 8000, 1).encode("-c:a aac -movflags empty_moov -f mp4");
    // With no flags, the run has no field for each packet, so its size does not limit their count.
    let file = patched(&file, offset_of(&file, b"trun") + 4, &[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff]);
    assert_refused(&file, "more packets than it has bytes", "four billion packets");
}
