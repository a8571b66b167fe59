//! The autocorrelation of real frames, by a complex FFT of half the length.
//!
//! Even samples are packed as real parts and odd samples as imaginary parts. An even lag is the sum
//! of the autocorrelations of those two sequences, and an odd lag is the sum of their
//! cross-correlation at two lags. Both results are real, so one inverse FFT computes the even lags
//! as its real part and the cross-correlation as its imaginary part.

use multiversion::multiversion;
use num_complex::Complex32;

use crate::transform::Transform;

pub(super) struct Autocorrelation {
    transform: Transform,
    pairs: Vec<Complex32>,
    products: Vec<Complex32>,
    lags: usize,
}

impl Autocorrelation {
    /// For frames of at most `frame_len` samples, and lags below `lags`.
    pub(super) fn new(frame_len: usize, lags: usize) -> Self {
        let transform = Transform::at_least(frame_len.div_ceil(2) + lags.div_ceil(2));
        let pairs = vec![Complex32::ZERO; transform.len()];
        Self { transform, products: pairs.clone(), pairs, lags }
    }

    /// The sum of `frame[i] * frame[i + lag]` for each lag.
    pub(super) fn of(&mut self, frame: &[f32]) -> &[f32] {
        let (given, padding) = floats(&mut self.pairs).split_at_mut(frame.len());
        given.copy_from_slice(frame);
        padding.fill(0.0);
        self.transform.forward(&mut self.pairs);
        multiply(&self.pairs, &mut self.products);
        self.transform.inverse(&mut self.products);
        let (positive, negative) = self.products.split_at_mut(self.lags.div_ceil(2));
        positive
            .iter_mut()
            .zip(negative.iter().rev())
            .for_each(|(pair, other)| pair.im += other.im);
        &floats(positive)[..self.lags]
    }
}

fn floats(pairs: &mut [Complex32]) -> &mut [f32] {
    bytemuck::cast_slice_mut(pairs)
}

/// From the spectrum `E + iO` of the pairs to `|E|² + |O|² + i conj(E) O`, scaled for the inverse.
#[multiversion(targets("x86_64+avx2"))]
fn multiply(spectrum: &[Complex32], products: &mut [Complex32]) {
    let scale = 0.25 / spectrum.len() as f32;
    let product = |bin: &Complex32, mirror: &Complex32| {
        Complex32::new(3.0 * bin.norm_sqr() + mirror.norm_sqr(), 2.0 * (bin * mirror).im) * scale
    };
    products[0] = product(&spectrum[0], &spectrum[0]);
    let bins = spectrum[1..].iter().zip(spectrum[1..].iter().rev());
    for (to, (bin, mirror)) in products[1..].iter_mut().zip(bins) {
        *to = product(bin, mirror);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, hiss};

    #[test]
    fn equals_the_sums_of_products() {
        for (len, lags) in [(1, 1), (32, 32), (33, 31), (63, 63), (101, 27), (642, 223)] {
            let frame = hiss(len);
            let sum = |lag: usize| frame.iter().zip(&frame[lag..]).map(|(a, b)| a * b).sum();
            let expected: Vec<f32> = (0..lags).map(sum).collect();
            assert_close(Autocorrelation::new(len, lags).of(&frame), &expected, 1e-4);
        }
    }
}
