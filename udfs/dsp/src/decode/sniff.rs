//! Detects a file's format from its first bytes.

use super::error::{DecodeError, Result, truncated, unsupported};
use super::ffmpeg::demuxers::{foreign, is_mp4};
use super::flac::Flac;
use super::headers::{aiff, au, caf, sphere, wav};
use super::packets::{self, Container, adts};
use super::quirks::id3v2_len;
use super::source::Source;
use super::track::Track;

const HEAD_BYTES: usize = 64;

/// Opens one of the audio streams of a file.
pub(super) fn open(source: Source, stream: Option<usize>) -> Result<Box<dyn Track>> {
    if source.len() == 0 {
        return Err(DecodeError::Empty);
    }
    let mut source = without_id3(source)?;
    let mut head = [0; HEAD_BYTES];
    let present = source.up_to(0, HEAD_BYTES)?;
    head[..present.len()].copy_from_slice(present);
    let present = &head[..present.len()];

    let track = match (&head[..4], &head[4..8], &head[8..12]) {
        (b"OggS", ..) if head[28..].starts_with(b"Speex") => return Err(unsupported("Speex")),
        (b"OggS", ..) => return packets::open(source, Container::Ogg, stream),
        _ if is_mp4(present) => return packets::open(source, Container::Mp4, stream),
        (b"\x1a\x45\xdf\xa3", ..) => return packets::open(source, Container::Matroska, stream),
        (b"RIFF" | b"RIFX" | b"RF64" | b"BW64", _, b"WAVE" | [0, 0, 0, 0]) => wav::open(source)?,
        (b"riff", b"\x2e\x91\xcf\x11", _) => wav::open(source)?,
        (b"FORM", _, b"AIFF" | b"AIFC") => aiff::open(source)?,
        (b"caff", ..) => caf::open(source)?,
        (b".snd" | b"dns." | b"\0ds.", ..) => au::open(source)?,
        (b"NIST", b"_1A\n" | b"_1A\r", _) => sphere::open(source)?,
        (b"fLaC", ..) => Box::new(Flac::open(source)?),
        (b"\x93NUM", [b'P', b'Y', ..], _) => {
            return Err(DecodeError::NotAudio("a NumPy array; read it with to_tensor"));
        }
        _ if packets::starts_with_mpeg_frame(present) => open_frames(source, present)?,
        _ => match foreign(&mut source)? {
            Some((name, _)) => return Err(unsupported(name)),
            None => open_frames(source, present)?,
        },
    };
    match stream {
        None | Some(0) => Ok(track),
        Some(wanted) => Err(DecodeError::NoSuchStream { wanted, count: 1 }),
    }
}

/// Skips the ID3 tags that taggers put in front of any format.
pub(super) fn without_id3(mut source: Source) -> Result<Source> {
    while let Some(tag_len) = id3v2_len(source.up_to(0, HEAD_BYTES)?) {
        if tag_len >= source.len() {
            return Err(truncated("it ends before its audio begins"));
        }
        source = source.slice(tag_len..u64::MAX);
    }
    Ok(source)
}

/// Opens MPEG audio or ADTS, whose first frame may follow other bytes.
fn open_frames(mut source: Source, head: &[u8]) -> Result<Box<dyn Track>> {
    if !packets::starts_with_mpeg_frame(head) && adts::first_frame(&mut source)?.is_some() {
        return packets::open(adts::whole_frames(source)?, Container::Adts, None);
    }
    packets::open_mpeg(source)?.ok_or_else(|| not_audio(head))
}

fn not_audio(head: &[u8]) -> DecodeError {
    let is_text = head.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace());
    DecodeError::NotAudio(if head.starts_with(b"version https://git-lfs") {
        "a Git LFS pointer; run `git lfs pull` to fetch the audio"
    } else if head.starts_with(b"\0\x05\x16\x07") {
        "the metadata that macOS keeps beside a file; leave out names that start with `._`"
    } else if is_text {
        "text, such as a transcript or an error page; check the path, or download it again"
    } else {
        "data in no known format; check the path, and convert raw samples to WAV"
    })
}
