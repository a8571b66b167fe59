//! The containers that ffmpeg may read, and how each is detected.
//!
//! ffmpeg's own detection is not used. It accepts playlists, which name other files and hosts, and
//! it can mistake raw samples for a compressed format. No demuxer here opens anything else.

use crate::decode::error::{Result, truncated};
use crate::decode::packets::{adts, ogg};
use crate::decode::quirks::is_placeholder;
use crate::decode::source::{Endian::Little, Source};

/// One of ffmpeg's demuxers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::decode) struct Demuxer {
    pub(super) name: &'static str,
    /// Whether the container may hold video, and so places its audio by timestamps.
    pub(super) has_timeline: bool,
    /// Whether a player can join the stream at any byte.
    pub(super) is_broadcast: bool,
}

const fn audio(name: &'static str) -> Demuxer {
    Demuxer { name, has_timeline: false, is_broadcast: false }
}

const fn video(name: &'static str) -> Demuxer {
    Demuxer { name, has_timeline: true, is_broadcast: false }
}

const fn broadcast(name: &'static str) -> Demuxer {
    Demuxer { name, has_timeline: true, is_broadcast: true }
}

impl Demuxer {
    pub(super) const ADTS: Self = audio("aac");
    pub(super) const OGG: Self = audio("ogg");
    pub(super) const OGG_VIDEO: Self = video("ogg");
    pub(super) const SPHERE: Self = audio("nistsphere");
    const ASF: Self = video("asf");
    pub(super) const MP4: Self = video("mov");
    pub(super) const AVI: Self = video("avi");
}

/// The offset and bytes of a format's signature, its name in messages, and its demuxer.
type Signature = (usize, &'static [u8], &'static str, Demuxer);

/// Containers that only ffmpeg reads.
const FOREIGN: &[Signature] = &[
    (0, b"#!AMR", "AMR", audio("amr")),
    (0, b"#!iLBC", "iLBC", audio("ilbc")),
    (0, b"\x30\x26\xb2\x75", "Windows Media", Demuxer::ASF),
    (0, b"\0\0\x01\xba", "an MPEG program stream", broadcast("mpeg")),
    (0, b"\x06\x0e\x2b\x34", "MXF", video("mxf")),
    (0, b"\x7f\xfe\x80\x01", "DTS", audio("dts")),
    (0, b"\x64\xa3\x01\0", "IRCAM", audio("ircam")),
    (0, b"\x64\xa3\x02\0", "IRCAM", audio("ircam")),
    (0, b"\x64\xa3\x03\0", "IRCAM", audio("ircam")),
    (0, b"\x64\xa3\x04\0", "IRCAM", audio("ircam")),
    (0, b"\x02dss", "DSS", audio("dss")),
    (0, b"\x03dss", "DSS", audio("dss")),
    (0, b".RMF", "RealMedia", video("rm")),
    (0, b".ra\xfd", "RealAudio", audio("rm")),
    (0, b".SoX", "SoX's format", audio("sox")),
    (0, b"2BIT", "AVR", audio("avr")),
    (0, b"ajkg", "Shorten", audio("shn")),
    (0, b"Creative Voice", "Creative VOC", audio("voc")),
    (0, b"DSD ", "DSD", audio("dsf")),
    (0, b"FLV\x01", "Flash video", video("flv")),
    (0, b"FRM8", "DSD", audio("iff")),
    (0, b"MAC ", "Monkey's Audio", audio("ape")),
    (0, b"MPCK", "Musepack", audio("mpc8")),
    (0, b"MP+\x07", "Musepack", audio("mpc")),
    (0, b"nut/multimedia", "NUT", video("nut")),
    (0, b"tBaK", "TAK", audio("tak")),
    (0, b"TTA1", "True Audio", audio("tta")),
    (0, b"wvpk", "WavPack", audio("wv")),
    (4, b"\xf8\x72\x6f\xba", "TrueHD", audio("truehd")),
    (8, b"8SVX", "8SVX", audio("iff")),
    (8, b"16SV", "8SVX", audio("iff")),
    (8, b"AVI ", "AVI", Demuxer::AVI),
    (8, b"QLCM", "QCP", audio("qcp")),
    (8, b"XWMA", "xWMA", audio("xwma")),
    // ffmpeg detects the enhanced form by itself, in either demuxer.
    (0, b"\x0b\x77", "AC-3", audio("ac3")),
];

/// Containers that are built in, but may hold a codec that is not.
const BUILT_IN: &[Signature] = &[
    (0, b"OggS", "Ogg", Demuxer::OGG),
    (0, b"\x1a\x45\xdf\xa3", "Matroska", video("matroska")),
    (0, b"riff", "Wave64", audio("w64")),
    (0, b"caff", "CAF", audio("caf")),
    (0, b".snd", "AU", audio("au")),
    (0, b"NIST", "SPHERE", Demuxer::SPHERE),
    (8, b"WAVE", "WAV", audio("wav")),
    (8, b"AIF", "AIFF", audio("aiff")),
];

/// Enough for several packets of each format that has no signature.
const HEAD_BYTES: usize = 4096;
const GSM_FRAME_BYTES: usize = 33;

/// Whether a file starts with a box of MP4 or QuickTime. Older files have no `ftyp` box.
pub(in crate::decode) fn is_mp4(head: &[u8]) -> bool {
    matches!(head.get(4..8), Some(b"ftyp"))
        || head.first().is_some_and(|&size| size < b' ')
            && matches!(head.get(4..8), Some(b"moov" | b"mdat" | b"wide" | b"free" | b"skip"))
}

/// The name and the demuxer of a container that only ffmpeg reads.
pub(in crate::decode) fn foreign(source: &mut Source) -> Result<Option<(&'static str, Demuxer)>> {
    let is_whole_gsm = source.len().is_multiple_of(GSM_FRAME_BYTES as u64);
    let head = source.up_to(0, HEAD_BYTES)?;
    Ok(if let Some(found) = find(FOREIGN, head) {
        Some(found)
    } else if is_transport_stream(head) {
        Some(("an MPEG transport stream", broadcast("mpegts")))
    } else if is_latm(head) {
        Some(("AAC in LATM", audio("loas")))
    } else if is_whole_gsm && is_gsm(head) {
        Some(("GSM 6.10", audio("gsm")))
    } else {
        None
    })
}

/// The demuxer for a file, if ffmpeg may read it.
pub(super) fn detect(source: &mut Source) -> Result<Option<Demuxer>> {
    let head = source.up_to(0, HEAD_BYTES)?;
    if is_mp4(head) {
        return Ok(Some(Demuxer::MP4));
    }
    Ok(match find(BUILT_IN, head) {
        Some((_, Demuxer::OGG)) if ogg::has_video(source)? => Some(Demuxer::OGG_VIDEO),
        Some((_, demuxer)) => Some(demuxer),
        None => match foreign(source)? {
            Some((_, demuxer)) => Some(demuxer),
            None => adts::first_frame(source)?.map(|_| Demuxer::ADTS),
        },
    })
}

/// Fails if an AVI or Windows Media file is shorter than its header says.
pub(super) fn ensure_stated_size(source: &mut Source, demuxer: Demuxer) -> Result<()> {
    let stated = match demuxer {
        Demuxer::AVI => source.uint::<4>(4, Little)?,
        // The data object follows the header object. Each has its size after a GUID.
        Demuxer::ASF => {
            let header = source.uint::<8>(16, Little)?.min(source.len());
            header.saturating_add(source.uint::<8>(header + 16, Little)?)
        }
        _ => 0,
    };
    let held = source.len();
    if stated > held && !is_placeholder(stated) {
        return Err(truncated(format!("it holds {held} of at least {stated} bytes")));
    }
    Ok(())
}

/// Whether a file is Windows Media with no video stream.
pub(super) fn is_wma(source: &mut Source, demuxer: Demuxer) -> Result<bool> {
    const VIDEO_STREAM: &[u8] = b"\xc0\xef\x19\xbc\x4d\x5b\xcf\x11\xa8\xfd\x00\x80\x5f\x5c\x44\x2b";
    const MAX_HEADER_BYTES: u64 = 16 << 20;
    if demuxer != Demuxer::ASF {
        return Ok(false);
    }
    let len = source.uint::<8>(16, Little)?.min(MAX_HEADER_BYTES);
    Ok(memchr::memmem::find(source.up_to(0, len as usize)?, VIDEO_STREAM).is_none())
}

fn find(signatures: &[Signature], head: &[u8]) -> Option<(&'static str, Demuxer)> {
    let matches = |(offset, bytes, ..): &&Signature| {
        head.get(*offset..).is_some_and(|rest| rest.starts_with(bytes))
    };
    signatures.iter().find(matches).map(|&(_, _, name, demuxer)| (name, demuxer))
}

/// Every packet starts with a sync byte. Cameras add 4 bytes to each packet, and tuners 16.
fn is_transport_stream(head: &[u8]) -> bool {
    const MIN_PACKETS: usize = 5;
    let first = &head[..head.len().min(204)];
    memchr::memchr_iter(0x47, first).any(|start| {
        [188, 192, 204].into_iter().any(|size| {
            let mut syncs = head[start..].iter().step_by(size);
            syncs.len() >= MIN_PACKETS && syncs.all(|&byte| byte == 0x47)
        })
    })
}

/// Each frame starts with 11 sync bits and 13 bits of length.
fn is_latm(head: &[u8]) -> bool {
    let next = |offset: usize| match *head.get(offset..)? {
        [0x56, high @ 0xe0..=0xff, low, ..] => {
            Some(offset + 3 + usize::from(u16::from_be_bytes([high & 0x1f, low])))
        }
        _ => None,
    };
    next(0).and_then(next).and_then(next).is_some()
}

/// Every frame starts with the same four bits.
fn is_gsm(head: &[u8]) -> bool {
    const MIN_FRAMES: usize = 8;
    let mut starts = head.iter().step_by(GSM_FRAME_BYTES);
    starts.len() >= MIN_FRAMES && starts.all(|byte| byte >> 4 == 0xd)
}
