//! Decides whether the two decoders must agree on a frame.
//!
//! FLAC forbids samples that exceed their bit depth, but neither decoder spends time on that check.
//! Ours then wraps at 64 bits and symphonia's at 32, and the wrapped output looks like any other.
//! So the subframes are decoded a third time here, only to check the range of each sample.

use symphonia::core::io::{BitReaderLtr, FiniteBitStream, ReadBitsLtr};

/// The size of the subframes at the start of `body`, if they are valid. `layout` is the fourth byte
/// of the frame's header, and `len` is the number of samples in each channel.
pub fn subframe_bytes(
    body: &[u8],
    layout: u8,
    len: usize,
    channels: usize,
    stream_depth: u32,
) -> Option<usize> {
    let depth = [stream_depth, 8, 12, 0, 16, 20, 24, 32][usize::from(layout >> 1 & 7)];
    let depths = match layout >> 4 {
        8 | 10 => vec![depth, depth + 1],
        9 => vec![depth + 1, depth],
        code => vec![depth; usize::from(code) + 1],
    };
    // The side channel of 32-bit stereo has 33 bits, which symphonia's samples cannot hold.
    require(depths.len() == channels && depths.iter().all(|depth| (1..=32).contains(depth)))?;
    let mut bits = BitReaderLtr::new(body);
    depths.into_iter().try_for_each(|depth| check_subframe(&mut bits, depth, len))?;
    Some(body.len() - bits.bits_left() as usize / 8)
}

fn check_subframe(bits: &mut BitReaderLtr<'_>, depth: u32, len: usize) -> Option<()> {
    let kind = unsigned(bits, 7)? as usize;
    let wasted = if unsigned(bits, 1)? == 1 { bits.read_unary_zeros().ok()? + 1 } else { 0 };
    let depth = depth.checked_sub(wasted).filter(|&depth| depth > 0)?;
    let order = match kind {
        0 => return signed(bits, depth, 1).map(drop),
        1 => return signed(bits, depth, len).map(drop),
        8..=12 => kind - 8,
        32..=63 => kind - 31,
        _ => return None,
    };
    let mut samples = signed(bits, depth, order)?;
    let (weights, shift) = if kind < 32 {
        ([&[][..], &[1], &[2, -1], &[3, -3, 1], &[4, -6, 4, -1]][order].to_vec(), 0)
    } else {
        let (precision, shift) = (unsigned(bits, 4)? + 1, unsigned(bits, 5)?);
        (signed(bits, precision, order)?, shift)
    };
    for residual in residuals(bits, order, len)? {
        let terms = weights.iter().zip(samples.iter().rev()).map(|(weight, past)| weight * past);
        let sample = residual + (terms.sum::<i64>() >> shift);
        require(i32::try_from(residual).is_ok() && matches!(sample >> (depth - 1), 0 | -1))?;
        samples.push(sample);
    }
    Some(())
}

fn residuals(bits: &mut BitReaderLtr<'_>, order: usize, len: usize) -> Option<Vec<i64>> {
    let (field_width, partitions) = (4 + unsigned(bits, 2)?, 1 << unsigned(bits, 4)?);
    require(len.is_multiple_of(partitions))?;
    let mut residuals = Vec::new();
    for partition in 1..=partitions {
        let count = (len / partitions * partition).checked_sub(order + residuals.len())?;
        let width = unsigned(bits, field_width).filter(|&width| width < 32)?;
        if width == (1 << field_width) - 1 {
            let width = unsigned(bits, 5)?;
            residuals.extend(signed(bits, width, count)?);
            continue;
        }
        for _ in 0..count {
            let quotient = i64::from(bits.read_unary_zeros().ok()?);
            let code = quotient << width | i64::from(unsigned(bits, width)?);
            residuals.push(code >> 1 ^ -(code & 1));
        }
    }
    Some(residuals)
}

fn unsigned(bits: &mut BitReaderLtr<'_>, width: u32) -> Option<u32> {
    bits.read_bits_leq32(width).ok()
}

fn signed(bits: &mut BitReaderLtr<'_>, width: u32, count: usize) -> Option<Vec<i64>> {
    (0..count).map(|_| bits.read_bits_leq32_signed(width).ok().map(i64::from)).collect()
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
