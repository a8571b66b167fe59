//! The logarithm of mel bands.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG10_E};

use multiversion::multiversion;

/// The logarithm of `max(x + offset, floor)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Logarithm {
    offset: f32,
    floor: f32,
    pub(super) unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Natural,
    /// `10 log10(x)`
    Decibels,
    /// `(log10(x) + 4) / 4`
    Whisper,
}

impl Logarithm {
    pub(super) const fn offset_by(offset: f32) -> Self {
        Self { offset, floor: offset, unit: Unit::Natural }
    }

    pub(super) const fn floored_at(floor: f32, unit: Unit) -> Self {
        Self { offset: 0.0, floor, unit }
    }

    /// The unit is settled here, outside any loop, which it would keep from being vectorised.
    #[inline(always)]
    pub(super) fn function(self) -> impl Fn(f32) -> f32 {
        let (gain, bias) = match self.unit {
            Unit::Natural => (1.0, 0.0),
            Unit::Decibels => (10.0 * LOG10_E, 0.0),
            Unit::Whisper => (LOG10_E / 4.0, 1.0),
        };
        move |x| gain * ln((x + self.offset).max(self.floor)) + bias
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn apply(logarithm: Logarithm, values: &mut [f32]) {
    let function = logarithm.function();
    for value in values {
        *value = function(*value);
    }
}

/// The natural logarithm of a positive, normal number. Unlike the system's, it vectorises.
#[inline(always)]
pub(crate) fn ln(x: f32) -> f32 {
    // x = m * 2^e with m within a factor of sqrt(2) of 1, and ln(m) = 2 atanh((m - 1) / (m + 1)).
    let exponent = (x.to_bits() as i32 - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let z = s * s;
    exponent as f32 * LN_2 + s * (2.0 + z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0))))
}

#[cfg(test)]
mod tests {
    use super::ln;

    #[test]
    fn ln_is_right_to_the_last_bits_over_all_magnitudes() {
        for bits in (f32::MIN_POSITIVE.to_bits()..f32::MAX.to_bits()).step_by(9_973) {
            let x = f32::from_bits(bits);
            let exact = f64::from(x).ln();
            assert!((f64::from(ln(x)) - exact).abs() < 2e-7 * exact.abs().max(1.0), "ln({x})");
        }
    }
}
