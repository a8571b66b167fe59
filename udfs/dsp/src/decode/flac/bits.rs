//! Reads a frame's fields and Rice codes, most significant bit first.

use multiversion::multiversion;

/// How many bits of [`Bits::peek`] are valid, at any position within a byte.
const PEEKED: u32 = 57;

/// A bit reader that returns zeros past its end, so callers check only [`Self::is_overrun`].
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub(super) fn is_overrun(&self) -> bool {
        self.position > 8 * self.bytes.len()
    }

    /// A field of 1 to 32 bits.
    #[inline(always)]
    pub(super) fn unsigned(&mut self, width: u32) -> u32 {
        (self.take(width) >> (64 - width)) as u32
    }

    /// A field of up to 33 bits in two's complement.
    #[inline(always)]
    pub(super) fn signed(&mut self, width: u32) -> i64 {
        (self.take(width) as i64).checked_shr(64 - width).unwrap_or(0)
    }

    /// The number of 0 bits before the next 1 bit.
    #[inline(always)]
    pub(super) fn unary(&mut self) -> u64 {
        let start = self.position;
        while self.peek().leading_zeros() >= PEEKED && !self.is_overrun() {
            self.position += PEEKED as usize;
        }
        self.position += self.peek().leading_zeros() as usize + 1;
        (self.position - start - 1) as u64
    }

    /// Fills `into` with Rice codes: a quotient in unary, then a remainder of `width` bits.
    pub(super) fn rice(&mut self, width: u32, into: &mut [i64]) {
        *self = rice(*self, width, into);
    }

    #[inline(always)]
    fn take(&mut self, width: u32) -> u64 {
        let word = self.peek();
        self.position += width as usize;
        word
    }

    #[inline(always)]
    fn peek(&self) -> u64 {
        let byte = self.position / 8;
        let word = match self.bytes.get(byte..byte + 8).and_then(<[u8]>::first_chunk) {
            Some(&word) => word,
            None => last_word(self.bytes, byte),
        };
        u64::from_be_bytes(word) << (self.position % 8)
    }

    #[inline(always)]
    fn rice_singly(&mut self, width: u32, into: &mut [i64]) {
        for value in into {
            let quotient = self.unary();
            let remainder = self.take(width).checked_shr(64 - width).unwrap_or(0);
            *value = (quotient << width | remainder) as i64;
        }
    }

    /// Decodes `N` codes from each 64-bit word without branching, and checks afterwards that all of
    /// them fitted in the word.
    #[inline(always)]
    fn rice_in_groups<const N: usize>(&mut self, width: u32, into: &mut [i64]) {
        let (groups, rest) = into.as_chunks_mut::<N>();
        for group in groups {
            let (mut word, mut used) = (self.peek(), 0);
            for value in group.iter_mut() {
                let zeros = word.leading_zeros();
                let len = zeros + 1 + width;
                // `code` includes the quotient's stop bit, so 1 is subtracted from the quotient.
                let code = word.wrapping_shr(len.wrapping_neg());
                *value = code.wrapping_add(u64::from(zeros).wrapping_sub(1) << width) as i64;
                (word, used) = (word.wrapping_shl(len), used + len);
            }
            if used <= PEEKED {
                self.position += used as usize;
            } else {
                self.rice_singly(width, group);
            }
        }
        self.rice_singly(width, rest);
    }
}

#[multiversion(targets("x86_64+avx2+bmi2+lzcnt+movbe"))]
fn rice<'a>(mut bits: Bits<'a>, width: u32, into: &mut [i64]) -> Bits<'a> {
    match width {
        ..=9 => bits.rice_in_groups::<4>(width, into),
        10..=22 => bits.rice_in_groups::<2>(width, into),
        _ => bits.rice_singly(width, into),
    }
    // Undo the zigzag coding: 0, 1, 2, 3 stand for 0, -1, 1, -2.
    for code in into {
        *code = (*code as u64 >> 1) as i64 ^ -(*code & 1);
    }
    bits
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> [u8; 8] {
    std::array::from_fn(|index| bytes.get(start + index).copied().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::Bits;

    #[test]
    fn rice_codes_of_every_width_and_with_long_quotients_come_back() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for width in 0..=30 {
            let (mut written, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..1001 {
                let most = if random.random_bool(0.1) { 130 } else { 4 };
                let quotient: i64 = random.random_range(0..most);
                let remainder = random.random_range(0..1 << width);
                written.extend((0..quotient).map(|_| 0).chain([1]));
                written.extend((0..width).rev().map(|bit| (remainder >> bit & 1) as u8));
                let code = quotient << width | remainder;
                expected.push(if code % 2 == 0 { code / 2 } else { -(code + 1) / 2 });
            }
            written.resize(written.len().next_multiple_of(8), 0);
            let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | bit);
            let bytes: Vec<u8> = written.chunks(8).map(byte).collect();

            let (mut bits, mut read) = (Bits::new(&bytes), vec![0; expected.len()]);
            bits.rice(width, &mut read);
            assert!(read == expected && !bits.is_overrun(), "width {width}");
            bits.rice(width, &mut read);
            assert!(bits.is_overrun());
        }
    }
}
