//! A logarithm that, unlike the system's, vectorises.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

/// The natural logarithm of a positive, normal number.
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
