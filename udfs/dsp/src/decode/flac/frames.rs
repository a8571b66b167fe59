//! Finds and checks the frames of a FLAC stream.
//!
//! Every frame carries its position and a checksum. So the last frame gives the true length, any
//! other frame is found by bisection, and a lost or damaged frame is always detected.

use std::ops::Range;

use memchr::{memchr_iter, memrchr_iter};
use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi};
use symphonia::core::io::Monitor;

use crate::decode::error::{Result, damaged, truncated};
use crate::decode::quirks::starts_with_tag;
use crate::decode::source::{Endian::Big, Source};

const MAX_HEADER_BYTES: usize = 16;
/// Bytes searched at a time. Bisection stops at this distance too.
const SEARCH_BYTES: usize = 32 << 10;
/// Audio data can look like a header, but so rarely that more in one search indicate damage.
const MAX_FALSE_HEADERS: usize = 16;
/// An encoder that cannot seek back writes its header corrections after the last frame.
const MAX_TRAILING_JUNK: usize = 64;

/// The header of a frame.
#[derive(Clone, Copy, Default)]
pub(in crate::decode) struct Header {
    /// Samples in each channel.
    pub(in crate::decode) len: u64,
    number: u64,
    /// The flag that says that the stream's frames vary in length.
    is_variable: bool,
    /// Whether `number` counts samples, not frames.
    counts_samples: bool,
    pub(super) channels: u8,
    /// The size of the header.
    pub(super) bytes: usize,
}

impl Header {
    /// The header at the start of `bytes`, if there is one and it passes its checksum.
    pub(in crate::decode) fn parse(bytes: &[u8]) -> Option<Self> {
        let &[0xff, sync @ (0xf8 | 0xf9), sizes, layout, lead, ref rest @ ..] = bytes else {
            return None;
        };
        // The number is coded like a UTF-8 character.
        let lead_ones = lead.leading_ones() as usize;
        let (more, rest) = rest.split_at_checked(lead_ones.saturating_sub(1))?;
        let top = u64::from(lead) & (0x7f >> lead_ones);
        let number = more.iter().fold(top, |number, byte| number << 6 | u64::from(byte & 0x3f));

        let (len, rest) = match sizes >> 4 {
            0 => return None,
            1 => (192, rest),
            code @ 2..=5 => (144 << code, rest),
            code @ (6 | 7) => {
                let (len, rest) = rest.split_at_checked(usize::from(code) - 5)?;
                (Big.uint(len) + 1, rest)
            }
            code => (1 << code, rest),
        };
        let rate_bytes = match sizes & 15 {
            12 => 1,
            13 | 14 => 2,
            _ => 0,
        };
        let channels = match layout >> 4 {
            code @ 0..=7 => code + 1,
            _ => 2,
        };
        let mut crc = Crc8Ccitt::new(0);
        let header = bytes.get(..=bytes.len() - rest.len() + rate_bytes)?;
        crc.process_buf_bytes(header);
        let (is_variable, bytes) = (sync == 0xf9, header.len());
        let counts_samples = is_variable;
        (crc.crc() == 0).then_some(Self {
            len,
            number,
            is_variable,
            counts_samples,
            channels,
            bytes,
        })
    }

    /// The sample range of the frame at the start of `bytes`, if that frame belongs to the stream
    /// whose first header is `self`.
    fn span_of(self, bytes: &[u8]) -> Option<Range<u64>> {
        let header = Self::parse(bytes)?;
        let start = header.number * if self.counts_samples { 1 } else { self.len };
        let belongs = (header.is_variable, header.channels) == (self.is_variable, self.channels);
        belongs.then_some(start..start + header.len)
    }
}

/// A frame that passed its checksum.
#[derive(Clone)]
pub(super) struct Frame {
    pub(super) span: Range<u64>,
    bytes: Range<u64>,
    is_last: bool,
}

/// The bytes that follow a FLAC file's metadata.
pub(super) struct Frames {
    data: Source,
    first: Header,
    max_frame_bytes: usize,
}

impl Frames {
    pub(super) fn new(mut data: Source, max_frame_bytes: usize) -> Result<Self> {
        let head = data.up_to(0, MAX_HEADER_BYTES)?;
        let first = match Header::parse(head) {
            Some(header) => header,
            None if head.is_empty() => Header::default(),
            None if head.len() < MAX_HEADER_BYTES => {
                return Err(truncated("it has no whole frame"));
            }
            None => return Err(damaged("no frame follows its header")),
        };
        Ok(Self { data, first, max_frame_bytes })
    }

    /// Detects the form from before 2007, whose frames vary in length and are numbered by their
    /// first sample, without the flag that says so.
    pub(super) fn detect_old_form(&mut self) -> Result<()> {
        if !self.first.counts_samples {
            self.first.counts_samples = true;
            self.first.counts_samples = self.frame_at(0)?.is_some_and(|frame| !frame.is_last);
        }
        Ok(())
    }

    pub(super) fn bytes(&mut self, frame: &Frame) -> Result<&[u8]> {
        Ok(self.data.up_to(frame.bytes.start, (frame.bytes.end - frame.bytes.start) as usize)?)
    }

    /// The positions from the start of the first frame to the end of the last.
    pub(super) fn extent(&mut self, stated_end: u64) -> Result<Range<u64>> {
        let Some(first) = self.first.span_of(self.data.up_to(0, MAX_HEADER_BYTES)?) else {
            return Ok(0..0);
        };
        let mut end = self.data.len();
        for _ in 0..MAX_FALSE_HEADERS {
            let Some(offset) = self.last_header_before(end)? else { break };
            match self.frame_at(offset)? {
                Some(frame) if !frame.is_last => break,
                Some(frame)
                    if frame.span.end == stated_end || !self.is_false(&frame, &first)? =>
                {
                    return Ok(first.start..frame.span.end);
                }
                _ => end = offset,
            }
        }
        Err(truncated("its last frame is incomplete or damaged"))
    }

    /// Whether `frame` is audio data that looks like a frame: another frame holds its position.
    fn is_false(&mut self, frame: &Frame, first: &Range<u64>) -> Result<bool> {
        let found = self.containing(frame.span.start.max(first.start), None)?;
        Ok(found.is_some_and(|found| found.bytes != frame.bytes))
    }

    /// The frame that holds `position`, if that frame is intact. `before` is any earlier frame.
    pub(super) fn containing(
        &mut self,
        position: u64,
        before: Option<Frame>,
    ) -> Result<Option<Frame>> {
        let mut low = before.as_ref().map_or(0, |frame| frame.bytes.end);
        if before.is_some_and(|frame| frame.span.end == position) || position == 0 {
            let next = self.frame_at(low)?;
            return Ok(next.filter(|frame| frame.span.contains(&position)));
        }
        let mut high = self.data.len();
        while low < high {
            let middle = if high - low > SEARCH_BYTES as u64 { low.midpoint(high) } else { low };
            match self.first_frame_in(middle..high)? {
                Some(frame) if frame.span.contains(&position) => return Ok(Some(frame)),
                Some(frame) if frame.span.start < position => low = frame.bytes.end,
                _ => high = middle,
            }
        }
        Ok(None)
    }

    fn first_frame_in(&mut self, mut offsets: Range<u64>) -> Result<Option<Frame>> {
        for _ in 0..MAX_FALSE_HEADERS {
            let Some(offset) = self.first_header_in(offsets.clone())? else { break };
            if let Some(frame) = self.frame_at(offset)? {
                return Ok(Some(frame));
            }
            offsets.start = offset + 1;
        }
        Ok(None)
    }

    fn first_header_in(&mut self, offsets: Range<u64>) -> Result<Option<u64>> {
        for start in offsets.clone().step_by(SEARCH_BYTES) {
            let len = (offsets.end - start).min(SEARCH_BYTES as u64) as usize;
            let bytes = self.data.at_least(start, len + MAX_HEADER_BYTES)?;
            let is_header = |&at: &usize| self.first.span_of(&bytes[at..]).is_some();
            if let Some(at) = memchr_iter(0xff, &bytes[..len]).find(is_header) {
                return Ok(Some(start + at as u64));
            }
        }
        Ok(None)
    }

    fn last_header_before(&mut self, mut end: u64) -> Result<Option<u64>> {
        while end > 0 {
            let len = end.min(SEARCH_BYTES as u64) as usize;
            end -= len as u64;
            let bytes = self.data.at_least(end, len + MAX_HEADER_BYTES)?;
            let is_header = |&at: &usize| self.first.span_of(&bytes[at..]).is_some();
            if let Some(at) = memrchr_iter(0xff, &bytes[..len]).find(is_header) {
                return Ok(Some(end + at as u64));
            }
        }
        Ok(None)
    }

    /// A frame does not state its size: it ends where its checksum holds and the next frame starts.
    fn frame_at(&mut self, offset: u64) -> Result<Option<Frame>> {
        let left = self.data.len().saturating_sub(offset);
        // Try the buffered bytes first. They nearly always hold the frame, which saves a read.
        for wanted in [MAX_HEADER_BYTES, self.max_frame_bytes + MAX_TRAILING_JUNK] {
            let bytes = self.data.at_least(offset, wanted)?;
            let Some(span) = self.first.span_of(bytes) else { break };
            let found = match len_before_next(self.first, bytes, span.end) {
                Some(len) => Some((len, false)),
                None if wanted == MAX_HEADER_BYTES => continue,
                None => len_of_last(bytes, left).map(|len| (len, true)),
            };
            return Ok(found.map(|(len, is_last)| Frame {
                span,
                bytes: offset..offset + len as u64,
                is_last,
            }));
        }
        Ok(None)
    }
}

/// The size of the frame at the start of `bytes`, if a frame for sample `next` follows it.
fn len_before_next(first: Header, bytes: &[u8], next: u64) -> Option<usize> {
    let (mut crc, mut summed) = (Crc16Ansi::new(0), 0);
    memchr_iter(0xff, bytes).find(|&at| {
        first.span_of(&bytes[at..]).is_some_and(|span| span.start == next) && {
            crc.process_buf_bytes(&bytes[summed..at]);
            summed = at;
            crc.crc() == 0
        }
    })
}

/// The size of the frame at the start of `bytes`, if no audio follows it. `left` is the number of
/// bytes from the frame's start to the end of the file.
fn len_of_last(bytes: &[u8], left: u64) -> Option<usize> {
    let mut crc = Crc16Ansi::new(0);
    crc.process_buf_bytes(bytes);
    if crc.crc() == 0 && bytes.len() as u64 == left {
        return Some(bytes.len());
    }
    let mut crc = Crc16Ansi::new(0);
    let ends = (1..=bytes.len()).filter(|&len| {
        crc.process_byte(bytes[len - 1]);
        crc.crc() == 0
            && (left - len as u64 <= MAX_TRAILING_JUNK as u64 || starts_with_tag(&bytes[len..]))
    });
    ends.max()
}
