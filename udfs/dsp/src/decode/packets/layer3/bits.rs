//! Reads bits, most significant first, with no check on each read.

/// More than a frame and the reservoir together, and a power of two.
const CAPACITY: usize = 2048;

/// Bytes that can be read past their end. Such a read gives stale bytes, so the reader must check
/// its position before it uses what it read.
pub(super) struct Bytes {
    bytes: [u8; CAPACITY + 8],
    len: usize,
}

impl Bytes {
    pub(super) fn new() -> Self {
        Self { bytes: [0; _], len: 0 }
    }

    /// Drops all but the last `kept` bytes, and appends `more`.
    pub(super) fn keep_and_append(&mut self, kept: usize, more: &[u8]) {
        self.bytes.copy_within(self.len - kept..self.len, 0);
        self.len = kept + more.len();
        self.bytes[kept..self.len].copy_from_slice(more);
    }

    pub(super) fn bits_from(&self, position: usize) -> Bits<'_> {
        Bits { bytes: self, position }
    }
}

pub(super) struct Bits<'a> {
    bytes: &'a Bytes,
    pub(super) position: usize,
}

impl Bits<'_> {
    /// At least 57 of the next bits, from the top.
    #[inline(always)]
    pub(super) fn peek(&self) -> u64 {
        let word = self.bytes.bytes[self.position / 8 % CAPACITY..].first_chunk();
        word.map_or(0, |&word| u64::from_be_bytes(word)) << (self.position % 8)
    }

    /// The next `count` bits, from 0 to 57.
    #[inline(always)]
    pub(super) fn take(&mut self, count: usize) -> usize {
        let value = self.peek() >> 1 >> (63 - count);
        self.position += count;
        value as usize
    }

    pub(super) fn is_past_the_end(&self) -> bool {
        self.position > 8 * self.bytes.len
    }
}
