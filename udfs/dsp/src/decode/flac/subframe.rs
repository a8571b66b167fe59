//! Decodes one channel of a frame (RFC 9639, section 9.2).
//!
//! Samples are `i64`, since the difference of two 32-bit channels takes 33 bits.

use std::array::from_fn;

use super::bits::Bits;
use crate::decode::error::{Result, damaged};

const MAX_ORDER: usize = 32;
/// The fixed predictors' weights, for the oldest sample first.
const FIXED: [&[i64]; 5] = [&[], &[1], &[-1, 2], &[1, -3, 3], &[-1, 4, -6, 4]];

/// Fills `samples` with a channel whose samples have `depth` bits.
pub(super) fn decode(bits: &mut Bits<'_>, depth: u32, samples: &mut [i64]) -> Result<()> {
    let kind = bits.unsigned(7) as usize;
    let wasted = if bits.unsigned(1) == 1 { bits.unary() + 1 } else { 0 };
    if wasted > depth.into() {
        return Err(damaged("a frame has more wasted bits than bits per sample"));
    }
    let depth = depth - wasted as u32;
    match kind {
        0 => samples.fill(bits.signed(depth)),
        1 => samples.fill_with(|| bits.signed(depth)),
        8..=12 => {
            let weights = FIXED[kind - 8];
            read_warm_up(bits, depth, weights.len(), samples)?;
            read_residual(bits, weights.len(), samples)?;
            predict(weights, 0, samples);
        }
        32..=63 => {
            let weights = &mut [0; MAX_ORDER][..kind - 31];
            read_warm_up(bits, depth, weights.len(), samples)?;
            let (precision, shift) = (bits.unsigned(4) + 1, bits.signed(5));
            if precision == 16 || shift < 0 {
                return Err(damaged("a frame has a predictor that FLAC forbids"));
            }
            weights.iter_mut().rev().for_each(|weight| *weight = bits.signed(precision));
            read_residual(bits, weights.len(), samples)?;
            predict(weights, shift as u32, samples);
        }
        _ => return Err(damaged("a frame has an unknown subframe type")),
    }
    if bits.is_overrun() {
        return Err(damaged("a frame ends before its samples do"));
    }
    if wasted > 0 {
        samples.iter_mut().for_each(|sample| *sample <<= wasted);
    }
    Ok(())
}

fn read_warm_up(bits: &mut Bits<'_>, depth: u32, order: usize, samples: &mut [i64]) -> Result<()> {
    let first = samples.get_mut(..order);
    first
        .ok_or_else(|| damaged("a frame is shorter than its predictor"))?
        .fill_with(|| bits.signed(depth));
    Ok(())
}

/// Reads the residual (the prediction errors) into all samples after the first `order`.
fn read_residual(bits: &mut Bits<'_>, order: usize, samples: &mut [i64]) -> Result<()> {
    let (method, partitions) = (bits.unsigned(2), 1 << bits.unsigned(4));
    let len = samples.len() / partitions;
    if method > 1 || len < order.max(1) || len * partitions != samples.len() {
        return Err(damaged("a frame's residual does not fit the frame"));
    }
    let escape = (16 << method) - 1;
    for (index, partition) in samples.chunks_exact_mut(len).enumerate() {
        let errors = &mut partition[if index == 0 { order } else { 0 }..];
        match bits.unsigned(4 + method) {
            width if width < escape => bits.rice(width, errors),
            _ => {
                let width = bits.unsigned(5);
                errors.fill_with(|| bits.signed(width));
            }
        }
    }
    Ok(())
}

/// Adds the prediction to each residual. Each of the common orders has an unrolled loop.
fn predict(weights: &[i64], shift: u32, samples: &mut [i64]) {
    macro_rules! unrolled_for {
        ($($order:literal)*) => {
            match weights.len() {
                0 => {}
                $($order => predict_unrolled::<$order>(weights, shift, samples),)*
                order => {
                    for at in order..samples.len() {
                        let predicted = weighted_sum(weights, &samples[at - order..at]) >> shift;
                        samples[at] = samples[at].wrapping_add(predicted);
                    }
                }
            }
        };
    }
    unrolled_for!(1 2 3 4 5 6 7 8 9 10 11 12);
}

/// Keeps the partial sums of the next `ORDER` predictions in registers, and adds each new sample's
/// term to every sum. Each sample then waits for one multiplication, and never for memory.
#[inline(never)]
fn predict_unrolled<const ORDER: usize>(weights: &[i64], shift: u32, samples: &mut [i64]) {
    let (known, errors) = samples.split_at_mut(ORDER);
    let weights = &weights[..ORDER];
    let mut sums: [i64; ORDER] = from_fn(|offset| weighted_sum(weights, &known[offset..]));
    for sample in errors {
        let value = sample.wrapping_add(sums[0] >> shift);
        *sample = value;
        sums = from_fn(|offset| {
            let so_far = sums.get(offset + 1).copied().unwrap_or(0);
            so_far.wrapping_add(weights[ORDER - 1 - offset].wrapping_mul(value))
        });
    }
}

#[inline(always)]
fn weighted_sum(weights: &[i64], samples: &[i64]) -> i64 {
    let terms = weights.iter().zip(samples).map(|(weight, sample)| weight.wrapping_mul(*sample));
    terms.fold(0, i64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::{Bits, Result, decode};

    /// Decodes four samples from fields that are given as (width, value).
    fn decoded(depth: u32, fields: &[(u32, i64)]) -> Result<[i64; 4]> {
        let bits_of =
            |&(width, value): &(u32, i64)| (0..width).rev().map(move |at| value >> at & 1);
        let mut bits: Vec<i64> = fields.iter().flat_map(bits_of).collect();
        bits.resize(bits.len().next_multiple_of(8), 0);
        let byte = |bits: &[i64]| bits.iter().fold(0, |byte, &bit| byte << 1 | bit as u8);
        let (bytes, mut samples): (Vec<u8>, _) = (bits.chunks(8).map(byte).collect(), [7; 4]);
        decode(&mut Bits::new(&bytes), depth, &mut samples).map(|()| samples)
    }

    #[test]
    fn partitions_may_hold_plain_errors_even_of_no_bits() {
        let first_order = [(7, 9), (1, 0), (16, -100), (2, 0), (4, 1)];
        let partitions = [(4, 15), (5, 6), (6, -31), (4, 15), (5, 0)];
        assert_eq!(
            decoded(16, &[first_order, partitions].concat()).unwrap(),
            [-100, -131, -131, -131]
        );
    }

    #[test]
    fn a_side_channel_of_33_bits_and_wasted_bits_are_kept() {
        assert_eq!(decoded(33, &[(7, 0), (1, 0), (33, -1 << 32)]).unwrap(), [-1 << 32; 4]);
        let verbatim = [(7, 1), (1, 1), (3, 1), (5, 15), (5, -16), (5, 0), (5, -1)];
        assert_eq!(decoded(8, &verbatim).unwrap(), [120, -128, 0, -8]);
    }

    #[test]
    fn impossible_subframes_are_refused() {
        let cases: [(&[(u32, i64)], &str); 6] = [
            (&[(7, 2), (1, 0)], "unknown subframe type"),
            (&[(7, 1), (1, 0), (16, 5)], "ends before"),
            (&[(7, 0), (1, 1), (20, 1)], "more wasted bits"),
            (&[(7, 36), (1, 0)], "shorter than"),
            (&[(7, 32), (1, 0), (16, 0), (4, 3), (5, -1)], "forbids"),
            (&[(7, 8), (1, 0), (2, 0), (4, 3)], "does not fit"),
        ];
        for (fields, words) in cases {
            let error = decoded(16, fields).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
