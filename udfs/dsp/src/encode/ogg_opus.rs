//! Puts Opus packets in an Ogg file, as RFC 7845 describes.

use std::io;

use ogg::PacketWriteEndInfo::{EndPage, EndStream, NormalPacket};
use ogg::PacketWriter;

use super::OpusEncoder;
use crate::Signal;

/// Ogg counts Opus's samples at this rate, whatever the rate of the audio.
const GRANULE_RATE: u32 = 48_000;

/// A page holds a second of audio, so that a reader can seek.
const PAGE_PACKETS: usize = 50;

/// Any number serves for a file with one stream, and a fixed one makes equal audio equal files.
const SERIAL: u32 = 1;

const VENDOR: &[u8] = b"wavefeed";

/// Encodes a waveform as an `.opus` file that decodes to the same length. The waveform must be one
/// that [`OpusEncoder::new`] takes.
pub fn encode_ogg_opus(wave: Signal<'_>, kbps: f64) -> io::Result<Vec<u8>> {
    let encoder = OpusEncoder::new(wave.channels, wave.rate, kbps).map_err(io::Error::other)?;
    let granules = |frames: usize| frames as u64 * u64::from(GRANULE_RATE / wave.rate);
    let (pre_skip, step) = (granules(encoder.lookahead()), granules(encoder.packet_frames()));

    let (version, gain_and_mapping) = (1, [0; 3]);
    let head = [
        b"OpusHead".as_slice(),
        &[version, wave.channels as u8],
        &(pre_skip as u16).to_le_bytes(),
        &wave.rate.to_le_bytes(),
        &gain_and_mapping,
    ];
    let (vendor_length, no_comments) = ((VENDOR.len() as u32).to_le_bytes(), [0; 4]);
    let tags = [b"OpusTags".as_slice(), &vendor_length, VENDOR, &no_comments];
    let mut file = PacketWriter::new(Vec::new());
    file.write_packet(head.concat(), SERIAL, EndPage, 0)?;
    file.write_packet(tags.concat(), SERIAL, EndPage, 0)?;

    let end = pre_skip + granules(wave.frames());
    for (packet, count) in encoder.packets(wave.samples).zip(1..) {
        // The last position tells the decoder to drop the silence that fills the last packet.
        let position = end.min(count as u64 * step);
        let then = match count % PAGE_PACKETS {
            _ if position == end => EndStream,
            0 => EndPage,
            _ => NormalPacket,
        };
        file.write_packet(packet.map_err(io::Error::other)?, SERIAL, then, position)?;
    }
    Ok(file.into_inner())
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::AudioReader;
    use crate::testing::{RATE, level_db, mono, tone};

    #[test]
    fn a_file_decodes_to_the_same_length_without_a_delay() {
        // 216 samples and the lookahead fill one packet exactly.
        for frames in [1, 215, 216, 217, 15_896, 40_000] {
            let samples = tone(300.0, frames);
            let file = encode_ogg_opus(mono(&samples), 48.0).unwrap();
            let mut reader = AudioReader::open(Cursor::new(file), None).unwrap();
            let decoded = reader.read(0, None).unwrap();
            assert_eq!((reader.rate(), decoded.len()), (RATE, frames));
            let error: Vec<_> = decoded.iter().zip(&samples).map(|(a, b)| a - b).collect();
            assert!(frames < 1000 || level_db(&error) < level_db(&samples) - 20.0);
        }
    }
}
