//! The values of a stored tensor: all of a payload, or the part that a crop wants.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Location;
use super::blocks::Codec;
use crate::Format;

/// A payload, and which of its values are wanted. Sizes count bytes of values, before compression.
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    /// Where the whole payload is.
    pub location: Location,
    pub(super) codec: Codec,
    pub(super) whole: usize,
    pub(super) start: usize,
    pub(super) len: usize,
}

/// The body of a stored tensor in an Arrow array. Fields at the end that say nothing are left out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Body {
    location: Location,
    whole: u32,
    start: u32,
}

/// The size of the body of a whole payload that has no index. Checkpoints and versions' digests of
/// format 1 depend on these bytes.
const UNINDEXED_BYTES: usize = std::mem::offset_of!(Location, size);

impl Payload {
    pub(crate) const MAX_BODY_BYTES: usize = size_of::<Body>();

    /// All of the payload at this location, whose values have this format.
    pub(crate) fn new(format: &Format, location: Location) -> Self {
        let whole = format.bytes();
        Self { location, codec: Codec::of(format), whole, start: 0, len: whole }
    }

    /// Reads the body of a stored tensor with this format.
    pub(crate) fn parse(format: &Format, bytes: &[u8]) -> Option<Self> {
        let len = format.bytes();
        let location = Location { size: len as u32, ..Location::zeroed() };
        let mut body = Body { location, whole: len as u32, start: 0 };
        bytemuck::bytes_of_mut(&mut body).get_mut(..bytes.len())?.copy_from_slice(bytes);
        let (whole, start) = (body.whole as usize, body.start as usize);
        let payload = Self { whole, start, ..Self::new(format, body.location) };
        (bytes.len() == payload.body_bytes() && start + len <= whole).then_some(payload)
    }

    /// Writes the body of its tensor at the start of `out`, and returns the body's size.
    pub(crate) fn write_body(&self, out: &mut [u8]) -> usize {
        let (whole, start) = (self.whole as u32, self.start as u32);
        let (body, size) = (Body { location: self.location, whole, start }, self.body_bytes());
        out[..size].copy_from_slice(&bytemuck::bytes_of(&body)[..size]);
        size
    }

    fn body_bytes(&self) -> usize {
        match (self.is_whole(), self.location.has_index()) {
            (true, false) => UNINDEXED_BYTES,
            (true, true) => size_of::<Location>(),
            (false, _) => size_of::<Body>(),
        }
    }

    /// Whether all of its values are wanted.
    pub(crate) fn is_whole(&self) -> bool {
        self.len == self.whole
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.codec != Codec::Raw
    }

    /// The range of the pack that holds the wanted values, unless they are compressed.
    pub(super) fn raw_range(&self) -> Range<u64> {
        self.location.range(self.start..self.start + self.len)
    }

    /// A part of the wanted bytes.
    pub(crate) fn slice(&self, bytes: Range<usize>) -> Self {
        Self { start: self.start + bytes.start, len: bytes.len(), ..*self }
    }

    /// The payload's checksum or, for a part of it, a hash of that and of where the part starts.
    pub(crate) fn content_hash(&self) -> [u8; 16] {
        let checksum = self.location.checksum;
        match self.is_whole() {
            true => checksum,
            false => Location::checksum_of(&[&checksum[..], &self.start.to_le_bytes()].concat()),
        }
    }
}
