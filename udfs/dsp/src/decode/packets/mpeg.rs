//! The frames of an MP3 file, and of the rarer layers I and II.
//!
//! symphonia's reader is not used. It skips damage silently, which shifts all later audio in time,
//! and it mistakes the pictures in trailing tags for frames.

use std::ops::Range;

use super::codec::Codec;
use super::mpeg_header::{Header, Kind};
use super::packet::{Packet, Packets};
use crate::decode::error::{Result, damaged, truncated, unsupported};
use crate::decode::quirks::{id3v2_len, starts_with_tag};
use crate::decode::source::{Endian::Big, Source};

/// How far into a file the first frame is looked for.
const MAX_LEADING_JUNK: u64 = 128 << 10;
/// This many valid frames in a row are accepted as MPEG audio.
const SYNC_FRAMES: usize = 4;
/// The delay of every layer III decoder, which encoders leave out of the delay that they state.
const DECODER_DELAY: u64 = 529;

pub(super) struct Mpeg {
    source: Source,
    kind: Kind,
    tag: LengthTag,
    first_frame: u64,
    offset: u64,
}

impl Mpeg {
    pub(super) fn open(mut source: Source) -> Result<Option<(Self, Codec)>> {
        let Some((mut first_frame, mut header)) = find_frames(&mut source, 0..MAX_LEADING_JUNK)?
        else {
            return Ok(None);
        };
        // Quiet raw samples can look like layer I or II, so only zeros may precede those layers.
        if header.kind.layer != 3
            && source.up_to(0, first_frame as usize)?.iter().any(|&byte| byte != 0)
        {
            return Ok(None);
        }
        let tag = LengthTag::parse(source.up_to(first_frame, header.bytes)?, header.kind);
        if tag.is_some() {
            first_frame += header.bytes as u64;
            // A tag frame that was added later may state other channels than the audio frames do.
            header = Header::parse(source.up_to(first_frame, 4)?).unwrap_or(header);
        }
        let (kind, tag) = (header.kind, tag.unwrap_or_default());
        let packets = Self { source, kind, tag, first_frame, offset: first_frame };
        Ok(Some((packets, Codec::new(header.params())?)))
    }

    /// Moves past tags to the next frame, if there is one.
    fn next_header(&mut self) -> Result<Option<Header>> {
        loop {
            let head = self.source.up_to(self.offset, 16)?;
            let header = Header::parse(head);
            if head.is_empty() || header.is_some_and(|header| header.kind == self.kind) {
                return Ok(header);
            }
            if let Some(tag_len) = id3v2_len(head) {
                self.offset += tag_len;
                continue;
            }
            // Tags between frames come from files that were joined end to end.
            let is_tag = starts_with_tag(head);
            match find_frames(&mut self.source, self.offset..u64::MAX)? {
                None => return Ok(None),
                Some((_, header)) if header.kind != self.kind => {
                    return Err(unsupported("MPEG audio that changes its rate or channels"));
                }
                Some((offset, _)) if is_tag => self.offset = offset,
                Some((offset, _)) => {
                    let lost = offset - self.offset;
                    return Err(damaged(format!("{lost} bytes between its frames are not audio")));
                }
            }
        }
    }
}

impl Packets for Mpeg {
    fn rewind(&mut self) -> Result<()> {
        self.offset = self.first_frame;
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Packet<'_>>> {
        let Some(header) = self.next_header()? else { return Ok(None) };
        let data = self.source.up_to(self.offset, header.bytes)?;
        if data.len() < header.bytes {
            // A capture of a stream states no length, and stops at any byte.
            let is_capture = self.tag.packets == 0 && self.offset > self.first_frame;
            return if is_capture {
                Ok(None)
            } else {
                Err(truncated("it ends in the middle of a frame"))
            };
        }
        self.offset += header.bytes as u64;
        Ok(Some(Packet { data, frames: Some(header.frames), timestamp: None }))
    }

    fn valid_range(&mut self, decoded: u64, _: &Codec) -> Result<Range<u64>> {
        let LengthTag { packets, delay, padding, counts_itself } = self.tag;
        let stated = packets.saturating_sub(counts_itself.into()) * self.kind.frames();
        if decoded < stated {
            return Err(truncated(format!("it holds {decoded} of its {stated} samples")));
        }
        // If frames were appended after the stated ones, the padding is no longer at the end.
        Ok(delay..decoded.saturating_sub(if decoded == stated { padding } else { 0 }))
    }
}

/// The first run of frames that starts within `offsets`.
fn find_frames(source: &mut Source, offsets: Range<u64>) -> Result<Option<(u64, Header)>> {
    // No frame is over 4 KiB. Buffering a whole run at once avoids reading any bytes twice.
    const RUN_BYTES: usize = SYNC_FRAMES << 12;
    for offset in offsets.start..offsets.end.min(source.len()) {
        let bytes = source.at_least(offset, RUN_BYTES)?;
        if let Some(header) = Header::parse(bytes)
            && starts_run(bytes, header, offset == 0)
        {
            return Ok(Some((offset, header)));
        }
    }
    Ok(None)
}

/// Whether `bytes` start with a run of frames. A run may be short if the file holds nothing else.
fn starts_run(mut bytes: &[u8], first: Header, starts_file: bool) -> bool {
    for count in 0..SYNC_FRAMES {
        match Header::parse(bytes) {
            Some(header)
                if (header.kind.layer, header.kind.rate) == (first.kind.layer, first.kind.rate) =>
            {
                bytes = bytes.get(header.bytes..).unwrap_or_default();
            }
            _ => {
                let is_plausible = first.kind.layer == 3 || count > 1;
                return starts_file && is_plausible && (bytes.len() < 4 || starts_with_tag(bytes));
            }
        }
    }
    true
}

/// The contents of a Xing, Info or VBRI tag, which replaces the audio of the first frame.
#[derive(Clone, Copy, Default)]
struct LengthTag {
    /// Zero if not stated.
    packets: u64,
    /// Whether `packets` may include the tag's own frame.
    counts_itself: bool,
    delay: u64,
    padding: u64,
}

impl LengthTag {
    fn parse(frame: &[u8], kind: Kind) -> Option<Self> {
        let field = |offset: usize, len: usize| frame.get(offset..offset + len);
        if field(36, 4) == Some(b"VBRI") {
            return Some(Self {
                packets: Big.uint(field(50, 4)?),
                counts_itself: true,
                ..Self::default()
            });
        }
        let start = match (kind.is_mpeg1(), kind.is_mono) {
            (true, false) => 36,
            (false, true) => 13,
            _ => 21,
        };
        if !matches!(field(start, 4)?, b"Xing" | b"Info") {
            return None;
        }
        // The flags say which fields follow: frame count, byte count, seek table and quality.
        let flags = Big.uint(field(start + 4, 4)?);
        let size_of_field = |index: usize| (flags >> index & 1) as usize * [4, 4, 100, 4][index];
        let packets = Big.uint(field(start + 8, size_of_field(0))?);
        // LAME's extension starts with the encoder's name.
        let extension = field(start + 8 + (0..4).map(size_of_field).sum::<usize>(), 24);
        let Some(extension) = extension.filter(|extension| extension[0].is_ascii_alphabetic())
        else {
            return Some(Self { packets, counts_itself: true, delay: DECODER_DELAY, padding: 0 });
        };
        let trim = Big.uint(&extension[21..]);
        Some(Self {
            packets,
            counts_itself: false,
            delay: (trim >> 12) + DECODER_DELAY,
            padding: (trim & 0xfff).saturating_sub(DECODER_DELAY),
        })
    }
}
