//! Mel filterbanks and the DCT, as the rows of a matrix.

use std::f64::consts::PI;

use super::projection::Row;

/// The shapes that libraries give their triangular filters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MelShape {
    /// HTK's scale, with slopes linear in Hz and peaks of 1.
    Htk,
    /// HTK's scale, with slopes linear in mels and peaks of 1.
    Kaldi,
    /// HTK's scale with corners rounded down to bins, and peaks of 1.
    Snapped,
    /// Slaney's scale, with slopes linear in Hz and areas of 1.
    Slaney,
}

/// Slaney's scale is linear below this frequency, which is 15 mels.
const SLANEY_KNEE: f64 = 1000.0;

impl MelShape {
    fn mels(self, hz: f64) -> f64 {
        match self {
            Self::Slaney if hz < SLANEY_KNEE => 15.0 * hz / SLANEY_KNEE,
            Self::Slaney => 15.0 + 27.0 * (hz / SLANEY_KNEE).log(6.4),
            _ => 2595.0 * (1.0 + hz / 700.0).log10(),
        }
    }

    fn hz(self, mels: f64) -> f64 {
        match self {
            Self::Slaney if mels < 15.0 => SLANEY_KNEE * mels / 15.0,
            Self::Slaney => SLANEY_KNEE * 6.4f64.powf((mels - 15.0) / 27.0),
            _ => 700.0 * (10f64.powf(mels / 2595.0) - 1.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct MelBank {
    pub(super) shape: MelShape,
    pub(super) n_mels: usize,
    pub(super) fmin: f64,
    pub(super) fmax: f64,
    pub(super) rate: u32,
    pub(super) n_fft: usize,
}

impl MelBank {
    pub(super) fn filters(&self) -> Vec<Row> {
        let Self { shape, n_mels, fmin, fmax, rate, n_fft } = *self;
        let (low, high, rate) = (shape.mels(fmin), shape.mels(fmax), f64::from(rate));
        // Corners and bins, in the unit in which the slopes are linear.
        let corners = (0..n_mels + 2).map(|corner| {
            let mels = low + corner as f64 * ((high - low) / (n_mels + 1) as f64);
            match shape {
                MelShape::Kaldi => mels,
                MelShape::Snapped => ((n_fft + 1) as f64 * shape.hz(mels) / rate).floor(),
                MelShape::Htk | MelShape::Slaney => shape.hz(mels),
            }
        });
        let bins = (0..=n_fft / 2).map(|bin| match shape {
            MelShape::Kaldi => shape.mels(bin as f64 * rate / n_fft as f64),
            MelShape::Snapped => bin as f64,
            MelShape::Slaney => bin as f64 * rate / n_fft as f64,
            // torchaudio puts the last bin at floor(rate / 2), even if `rate` or `n_fft` is odd.
            MelShape::Htk => bin as f64 * (rate / 2.0).floor() / (n_fft / 2) as f64,
        });
        let (corners, bins): (Vec<f64>, Vec<f64>) = (corners.collect(), bins.collect());

        let triangle = |&[left, peak, right]: &[f64; 3]| {
            let height = if shape == MelShape::Slaney { 2.0 / (right - left) } else { 1.0 };
            let first = bins.partition_point(|&at| at < left);
            let weights = bins[first..].iter().take_while(|&&at| at < right).map(|&at| {
                let rising = (at - left) / (peak - left);
                height * if at < peak { rising } else { (right - at) / (right - peak) }
            });
            Row { first, weights: weights.collect() }
        };
        corners.array_windows().map(triangle).collect()
    }
}

/// The first rows of the orthonormal DCT-II, scaled by Kaldi's sinusoidal lifter if there is one.
pub(super) fn dct(n_mfcc: usize, n_mels: usize, lifter: Option<f64>) -> Vec<Row> {
    let n = n_mels as f64;
    let row = |k: f64| {
        let lift = lifter.map_or(1.0, |lifter| 1.0 + lifter / 2.0 * (PI * k / lifter).sin());
        let scale = lift * (if k == 0.0 { 1.0 } else { 2.0 } / n).sqrt();
        let weights = (0..n_mels).map(|mel| scale * (PI * k * (mel as f64 + 0.5) / n).cos());
        Row { first: 0, weights: weights.collect() }
    };
    (0..n_mfcc).map(|k| row(k as f64)).collect()
}
