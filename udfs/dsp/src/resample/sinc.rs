//! The windowed sinc that both the low-pass filter and the interpolator are made from.

/// A sinc with its first zero at `1 / cutoff`, under a Kaiser window that ends at `half_width`.
pub(super) fn windowed_sinc(time: f64, cutoff: f64, half_width: f64, beta: f64) -> f64 {
    if time.abs() > half_width {
        return 0.0;
    }
    let angle = std::f64::consts::PI * cutoff * time;
    let sinc = if angle == 0.0 { 1.0 } else { angle.sin() / angle };
    cutoff * sinc * bessel_i0(beta * (1.0 - (time / half_width).powi(2)).sqrt()) / bessel_i0(beta)
}

/// The modified Bessel function of order zero, for arguments up to 13.
fn bessel_i0(x: f64) -> f64 {
    (1..24).rev().fold(1.0, |sum, k| 1.0 + sum * (x * x / f64::from(4 * k * k)))
}
