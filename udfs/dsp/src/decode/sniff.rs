//! Detects a file's format from its first bytes.

use super::error::{DecodeError, Result, truncated, unsupported};
use super::flac::Flac;
use super::headers::{aiff, au, caf, sphere, wav};
use super::packets::{self, Container};
use super::quirks::id3v2_len;
use super::source::Source;
use super::track::Track;

const HEAD_BYTES: usize = 64;

/// The magic bytes and names of audio formats that are recognised but not supported.
const UNSUPPORTED: &[(&[u8], &str)] = &[
    (b"#!AMR", "AMR"),
    (b"\x0b\x77", "AC-3"),
    (b"\x30\x26\xb2\x75", "Windows Media"),
    (b"\0\0\x01\xba", "an MPEG program stream"),
    (b"2BIT", "AVR"),
    (b"ajkg", "Shorten"),
    (b"Creative Voice", "Creative VOC"),
    (b"DSD ", "DSD"),
    (b"FLV\x01", "Flash video"),
    (b"FORM", "an IFF file other than AIFF"),
    (b"MAC ", "Monkey's Audio"),
    (b"MATLAB", "a MATLAB file"),
    (b"RIFF", "a RIFF file other than WAV, such as AVI,"),
    (b"TTA1", "True Audio"),
    (b"wvpk", "WavPack"),
];

/// Opens one of the audio streams of a file.
pub(super) fn open(mut source: Source, stream: Option<usize>) -> Result<Box<dyn Track>> {
    if source.len() == 0 {
        return Err(DecodeError::Empty);
    }
    // Taggers put ID3 in front of any format.
    while let Some(tag_len) = id3v2_len(source.up_to(0, HEAD_BYTES)?) {
        if tag_len >= source.len() {
            return Err(truncated("it ends before its audio begins"));
        }
        source = source.slice(tag_len..u64::MAX);
    }
    let mut head = [0; HEAD_BYTES];
    let present = source.up_to(0, HEAD_BYTES)?;
    head[..present.len()].copy_from_slice(present);
    let present = &head[..present.len()];

    let track = match (&head[..4], &head[4..8], &head[8..12]) {
        (b"OggS", ..) if head[28..].starts_with(b"Speex") => return Err(unsupported("Speex")),
        (b"OggS", ..) => return packets::open(source, Container::Ogg, stream),
        (_, b"ftyp", _) => return packets::open(source, Container::Mp4, stream),
        (b"\x1a\x45\xdf\xa3", ..) => return packets::open(source, Container::Matroska, stream),
        (b"RIFF" | b"RIFX" | b"RF64" | b"BW64", _, b"WAVE" | [0, 0, 0, 0]) => wav::open(source)?,
        (b"riff", b"\x2e\x91\xcf\x11", _) => wav::open(source)?,
        (b"FORM", _, b"AIFF" | b"AIFC") => aiff::open(source)?,
        (b"caff", ..) => caf::open(source)?,
        (b".snd" | b"dns." | b"\0ds.", ..) => au::open(source)?,
        (b"NIST", b"_1A\n" | b"_1A\r", _) => sphere::open(source)?,
        (b"fLaC", ..) => Box::new(Flac::open(source)?),
        ([0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..], ..) => {
            packets::open(source, Container::Adts, None)?
        }
        _ => match UNSUPPORTED.iter().find(|(magic, _)| present.starts_with(magic)) {
            Some((_, name)) => return Err(unsupported(*name)),
            None => packets::open_mpeg(source)?.ok_or_else(|| not_audio(present))?,
        },
    };
    match stream {
        None | Some(0) => Ok(track),
        Some(wanted) => Err(DecodeError::NoSuchStream { wanted, count: 1 }),
    }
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
