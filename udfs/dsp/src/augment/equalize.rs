//! Peak and shelf filters from Bristow-Johnson's Audio EQ Cookbook.

use std::array;
use std::f64::consts::TAU;

use multiversion::multiversion;
use rand::{Rng, RngCore};

use crate::level::amplitude;
use crate::{Signal, Waveform, output};

/// Which frequencies a [`Band`] changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BandShape {
    /// Frequencies around the band's frequency.
    Peak,
    /// Frequencies below the band's frequency, at which half the gain is reached.
    LowShelf,
    /// Frequencies above the band's frequency, at which half the gain is reached.
    HighShelf,
}

/// One filter of an equaliser.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    /// Peak or shelf.
    pub shape: BandShape,
    /// In hertz, above 0.
    pub frequency: f64,
    /// Negative for a cut.
    pub gain_db: f64,
    /// Above 0. The higher, the narrower a peak and the steeper a shelf.
    pub q: f64,
}

impl Band {
    /// NANSY's equaliser: a low shelf at 60 Hz, eight peaks and a high shelf at 5,995 Hz, evenly
    /// spaced in octaves, each with a Q from 2 to 5 and a gain within `max_gain_db` either way.
    pub fn random_ten(max_gain_db: f64, rng: &mut dyn RngCore) -> [Band; 10] {
        array::from_fn(|index| Band {
            shape: match index {
                0 => BandShape::LowShelf,
                9 => BandShape::HighShelf,
                _ => BandShape::Peak,
            },
            frequency: 60.0 * (10_000.0f64 / 60.0).powf(index as f64 / 10.0),
            gain_db: max_gain_db * rng.random_range(-1.0..=1.0),
            q: 2.0 * 2.5f64.powf(rng.random()),
        })
    }

    /// `[b0, b1, b2, a1, a2]`, with `a0` divided out.
    fn biquad(&self, rate: f64) -> [f64; 5] {
        let a = amplitude(self.gain_db / 2.0);
        let (sin, cos) = (TAU * self.frequency / rate).sin_cos();
        let alpha = sin / (2.0 * self.q);
        let peak = |alpha: f64| [1.0 + alpha, -2.0 * cos, 1.0 - alpha];
        // The zeros and poles of both shelves use one polynomial, up to the sign of two terms.
        let shelf = |sign: f64| {
            let (level, slope) = (a + 1.0 + sign * (a - 1.0) * cos, 2.0 * a.sqrt() * alpha);
            [level + slope, -2.0 * (sign * (a - 1.0) + (a + 1.0) * cos), level - slope]
        };
        let ([b0, b1, b2], [a0, a1, a2]) = match self.shape {
            BandShape::Peak => (peak(alpha * a), peak(alpha / a)),
            BandShape::LowShelf => (shelf(-1.0).map(|b| a * b), shelf(1.0)),
            BandShape::HighShelf => (shelf(1.0).map(|b| a * b), shelf(-1.0)),
        };
        [b0, b1, b2, a1, a2].map(|coefficient| coefficient / a0)
    }
}

/// Runs each channel through all `bands`, leaving out those at or above half the sample rate.
pub fn equalize(signal: Signal<'_>, bands: &[Band]) -> Waveform {
    let rate = f64::from(signal.rate);
    let audible = bands.iter().filter(|band| band.frequency < rate / 2.0);
    let biquads: Vec<_> = audible.map(|band| band.biquad(rate)).collect();
    let mut samples = output::collect(signal.samples.iter().copied());
    for channel in 0..signal.channels.min(samples.len()) {
        let samples = &mut samples[channel..];
        match biquads.len() {
            1..=LANES => cascade::<1>(samples, signal.channels, &biquads),
            _ => biquads
                .chunks(3 * LANES)
                .for_each(|few| cascade::<3>(samples, signal.channels, few)),
        }
    }
    signal.with_samples(samples)
}

/// The `f64` lanes in a vector. A filter at 60 Hz needs double precision.
const LANES: usize = 4;

/// Filters every `stride`-th sample by up to `ROWS * LANES` biquads in series.
///
/// Each biquad runs one sample behind its predecessor, so that a row of biquads advances in one
/// vector operation. The cascade runs down the rows of one lane and then on to the next lane.
#[multiversion(targets("x86_64+avx2"))]
fn cascade<const ROWS: usize>(samples: &mut [f32], stride: usize, biquads: &[[f64; 5]]) {
    const PASS: [f64; 5] = [1.0, 0.0, 0.0, 0.0, 0.0];
    // Keeps a decaying filter state out of the slow subnormal range, and rounds to 0 as an `f32`.
    const BIAS: f64 = 1e-100;
    let biquad = |row: usize, lane: usize| biquads.get(lane * ROWS + row).unwrap_or(&PASS);
    let [b0, b1, b2, a1, a2]: [[[f64; LANES]; ROWS]; 5] =
        array::from_fn(|term| array::from_fn(|row| array::from_fn(|lane| biquad(row, lane)[term])));
    let [mut outputs, mut s1, mut s2] = [[[0.0; LANES]; ROWS]; 3];
    let delay = (ROWS * LANES - 1) * stride;
    for at in (0..samples.len() + delay).step_by(stride) {
        let [first, second, third, _] = outputs[ROWS - 1];
        let mut inputs =
            [samples.get(at).map_or(0.0, |&x| f64::from(x)) + BIAS, first, second, third];
        for row in 0..ROWS {
            let next_inputs = outputs[row];
            for (lane, x) in inputs.into_iter().enumerate() {
                let y = b0[row][lane] * x + s1[row][lane];
                s1[row][lane] = (b1[row][lane] * x + s2[row][lane]) - a1[row][lane] * y;
                s2[row][lane] = b2[row][lane] * x - a2[row][lane] * y;
                outputs[row][lane] = y;
            }
            inputs = next_inputs;
        }
        if let Some(earlier) = at.checked_sub(delay) {
            samples[earlier] = outputs[ROWS - 1][LANES - 1] as f32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{RATE, amplitude_at, click, db, mono, rng};

    fn response_db(bands: &[Band], frequency: f64) -> f64 {
        let impulse = click(2 * RATE as usize, 0);
        let response = equalize(mono(&impulse), bands).samples;
        db(amplitude_at(&response, frequency) / amplitude_at(&impulse, frequency))
    }

    #[test]
    fn each_shape_has_its_response() {
        for (shape, expected) in [
            (BandShape::Peak, [0.0, 9.0, 0.0]),
            (BandShape::LowShelf, [9.0, 4.5, 0.0]),
            (BandShape::HighShelf, [0.0, 4.5, 9.0]),
        ] {
            let band = Band { shape, frequency: 1000.0, gain_db: 9.0, q: 2.0 };
            for (frequency, expected) in [5.0, 1000.0, 7990.0].into_iter().zip(expected) {
                let found = response_db(&[band], frequency);
                assert!((found - expected).abs() < 0.01, "{shape:?} at {frequency}: {found}");
            }
        }
    }

    #[test]
    fn a_peak_has_half_its_gain_where_q_says() {
        let band = Band { shape: BandShape::Peak, frequency: 200.0, gain_db: -12.0, q: 2.0 };
        let edge = 0.25 + f64::hypot(1.0, 0.25);
        for frequency in [200.0 * edge, 200.0 / edge] {
            assert!((response_db(&[band], frequency) + 6.0).abs() < 0.02);
        }
    }

    #[test]
    fn a_chain_equals_its_bands_in_turn_in_each_channel() {
        let bands = [1, 2].map(|seed| Band::random_ten(12.0, &mut rng(seed))).concat();
        let right = click(500, 3);
        let stereo: Vec<f32> = right.iter().flat_map(|&x| [0.0, x]).collect();
        let chain = equalize(Signal { samples: &stereo, channels: 2, rate: RATE }, &bands);
        let in_turn = bands.iter().fold(right, |x, &band| equalize(mono(&x), &[band]).samples);
        for (frame, expected) in chain.samples.chunks(2).zip(in_turn) {
            assert!(frame[0] == 0.0 && (frame[1] - expected).abs() < 1e-5);
        }
    }

    #[test]
    fn the_random_bands_are_nansys() {
        let bands = Band::random_ten(12.0, &mut rng(3));
        assert_eq!([0, 1, 8, 9].map(|at| bands[at].frequency.round()), [60., 100., 3594., 5995.]);
        assert!(bands.iter().all(|b| b.gain_db.abs() <= 12.0 && (2.0..=5.0).contains(&b.q)));
    }

    #[test]
    fn a_band_above_half_the_rate_is_left_out() {
        let band = Band { shape: BandShape::HighShelf, frequency: 9000.0, gain_db: 12.0, q: 2.0 };
        assert_eq!(equalize(mono(&click(9, 1)), &[band]).samples, click(9, 1));
    }
}
