//! 8-bit and 16-bit codes for storing samples and features.

use multiversion::multiversion;

use crate::ln::ln;

/// The dynamic range that is kept of a linear spectrum, as in Spleeter's cache.
const SPECTRUM_RANGE_DB: f32 = 100.0;

/// Adding this constant to a small float leaves the rounded integer in the low bits. Unlike
/// `round`, the addition vectorises.
const ROUNDER: f32 = 12_582_912.0;

/// The least and the greatest value, or none if any value is not finite.
#[multiversion(targets("x86_64+avx2"))]
pub fn finite_range(values: &[f32]) -> Option<(f32, f32)> {
    // Floats of the same sign sort like their bits, and an integer minimum vectorises.
    fn ordered(bits: i32) -> i32 {
        bits ^ (((bits >> 31) as u32) >> 1) as i32
    }
    let (mut least, mut greatest) = (i32::MAX, i32::MIN);
    for value in values {
        let key = ordered(value.to_bits() as i32);
        least = least.min(key);
        greatest = greatest.max(key);
    }
    let [least, greatest] = [least, greatest].map(|key| f32::from_bits(ordered(key) as u32));
    (least.is_finite() && greatest.is_finite()).then_some((least, greatest))
}

/// An even grid of values: code `c` stands for `low + step × c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steps {
    /// The value of code 0.
    pub low: f32,
    /// The distance between two codes.
    pub step: f32,
}

impl Steps {
    /// The grid that stores 16-bit PCM exactly.
    pub const PCM: Self = Self { low: 0.0, step: 1.0 / 32768.0 };

    /// The 16-bit grid for a waveform: PCM, stretched if the peak is above full scale.
    pub fn for_waveform_i16(least: f32, greatest: f32) -> Self {
        let peak = greatest.max(-least);
        if peak <= 1.0 { Self::PCM } else { Self { low: 0.0, step: peak / 32767.0 } }
    }

    /// The 16-bit grid that spans a range.
    pub fn spanning_i16(least: f32, greatest: f32) -> Self {
        Self { low: least.midpoint(greatest), step: greatest / 65534.0 - least / 65534.0 }
    }

    /// The 8-bit grid that spans a range.
    pub fn spanning_u8(least: f32, greatest: f32) -> Self {
        Self { low: least, step: greatest / 255.0 - least / 255.0 }
    }

    /// The 8-bit grid of natural logarithms for a linear spectrum. `db_per_decade` is 20 for
    /// magnitudes and 10 for powers. Code 0 is reserved for values that round to zero.
    pub fn for_spectrum_u8(least: f32, greatest: f32, db_per_decade: f32) -> Self {
        let top = greatest.max(1e-25).ln();
        let range = (top - least.max(0.0).ln())
            .clamp(1e-3, SPECTRUM_RANGE_DB / db_per_decade * std::f32::consts::LN_10);
        let step = range / 254.0;
        Self { low: top - 255.0 * step, step }
    }

    /// Rounds values to 16-bit codes.
    pub fn round_i16(self, values: &[f32], codes: &mut [i16]) {
        round_i16(self, values, codes);
    }

    /// Rounds values to 8-bit codes.
    pub fn round_u8(self, values: &[f32], codes: &mut [u8]) {
        round_u8(self, values, codes);
    }

    /// Rounds the logarithms of values to 8-bit codes.
    pub fn round_log_u8(self, values: &[f32], codes: &mut [u8]) {
        round_log_u8(self, values, codes);
    }

    /// The values of 16-bit codes.
    pub fn expand_i16(self, codes: &[i16], values: &mut [f32]) {
        expand(self, codes, values);
    }

    /// Like [`Self::expand_i16`], but appends to `values`, which need not be zero-filled first.
    pub fn append_i16(self, codes: &[i16], values: &mut Vec<f32>) {
        append_i16(self, codes, values);
    }

    /// The values of 8-bit codes.
    pub fn expand_u8(self, codes: &[u8], values: &mut [f32]) {
        expand(self, codes, values);
    }

    /// The values of 8-bit codes of logarithms.
    pub fn expand_log_u8(self, codes: &[u8], values: &mut [f32]) {
        let mut table: [f32; 256] =
            std::array::from_fn(|code| (self.low + self.step * code as f32).exp());
        table[0] = 0.0;
        for (value, &code) in values.iter_mut().zip(codes) {
            *value = table[usize::from(code)];
        }
    }

    #[inline(always)]
    fn code(self, value: f32, least: f32, greatest: f32) -> u32 {
        let steps = (value - self.low) / self.step.max(f32::MIN_POSITIVE);
        (steps.clamp(least, greatest) + ROUNDER).to_bits()
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round_i16(steps: Steps, values: &[f32], codes: &mut [i16]) {
    for (code, &value) in codes.iter_mut().zip(values) {
        *code = steps.code(value, -32768.0, 32767.0) as i16;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round_u8(steps: Steps, values: &[f32], codes: &mut [u8]) {
    for (code, &value) in codes.iter_mut().zip(values) {
        *code = steps.code(value, 0.0, 255.0) as u8;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round_log_u8(steps: Steps, values: &[f32], codes: &mut [u8]) {
    for (code, &value) in codes.iter_mut().zip(values) {
        *code = steps.code(ln(value.max(f32::MIN_POSITIVE)), 0.0, 255.0) as u8;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn expand<T: Copy + Into<f32>>(steps: Steps, codes: &[T], values: &mut [f32]) {
    for (value, &code) in values.iter_mut().zip(codes) {
        *value = steps.low + steps.step * code.into();
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn append_i16(steps: Steps, codes: &[i16], values: &mut Vec<f32>) {
    values.extend(codes.iter().map(|&code| steps.low + steps.step * f32::from(code)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sixteen_bit_pcm_survives_exactly() {
        let pcm: Vec<i16> = (i16::MIN..=i16::MAX).collect();
        let samples: Vec<f32> = pcm.iter().map(|&code| f32::from(code) / 32768.0).collect();
        let mut codes = vec![0; pcm.len()];
        Steps::PCM.round_i16(&samples, &mut codes);
        assert_eq!(codes, pcm);
    }

    #[test]
    fn a_range_is_found_only_among_finite_values() {
        assert_eq!(finite_range(&[-0.5, 3.0, -2.0, 0.0]), Some((-2.0, 3.0)));
        for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert_eq!(finite_range(&[1.0, bad, -1.0]), None);
        }
    }

    #[test]
    fn a_spectrum_keeps_a_fifth_of_a_decibel_and_its_zeros() {
        let spectrum: Vec<f32> =
            (0..1000).map(|i| 50.0 * 10f32.powf(-i as f32 / 200.0)).chain([0.0]).collect();
        let steps = Steps::for_spectrum_u8(0.0, 50.0, 20.0);
        let (mut codes, mut back) = (vec![0; 1001], vec![0.0; 1001]);
        steps.round_log_u8(&spectrum, &mut codes);
        steps.expand_log_u8(&codes, &mut back);
        assert_eq!(back.pop(), Some(0.0));
        for (original, stored) in spectrum.iter().zip(back) {
            assert!((20.0 * (stored / original).log10()).abs() < 0.2, "{original} became {stored}");
        }
    }
}
