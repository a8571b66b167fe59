//! Mean and variance normalisation.

use crate::output;

/// The axis along which a mean and a variance are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// Each bin is standardised over the clip.
    Time,
    /// Each frame is standardised over its bins.
    Bins,
}

/// How a standard deviation is estimated and kept from zero.
#[derive(Clone, Copy)]
pub(super) enum Spread {
    /// Over `n`, and at least 1e-12.
    Population,
    /// Over `n - 1`, plus 1e-5.
    Nemo,
}

/// Gives each channel of `[frames, bins, channels]` mean 0 and variance 1 along an axis.
/// What is constant along it becomes 0.
pub fn cmvn(values: &[f32], bins: usize, channels: usize, axis: Axis) -> Vec<f32> {
    let mut values = output::collect(values.iter().copied());
    match axis {
        Axis::Time => standardize_over_time(&mut values, bins * channels, Spread::Population),
        Axis::Bins => {
            let mut columns = Columns::new(channels);
            for frame in values.chunks_exact_mut(bins * channels) {
                columns.standardize(frame, Spread::Population);
            }
        }
    }
    values
}

pub(super) fn standardize_over_time(values: &mut [f32], width: usize, spread: Spread) {
    Columns::new(width).standardize(values, spread);
}

/// The statistics of each column of a matrix.
struct Columns {
    means: Vec<f64>,
    scales: Vec<f64>,
}

impl Columns {
    fn new(width: usize) -> Self {
        Self { means: vec![0.0; width], scales: vec![0.0; width] }
    }

    fn standardize(&mut self, values: &mut [f32], spread: Spread) {
        let Self { means, scales } = self;
        let width = means.len();
        let rows = (values.len() / width) as f64;

        means.fill(0.0);
        for row in values.chunks_exact(width) {
            means.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        means.iter_mut().for_each(|sum| *sum /= rows);

        scales.fill(0.0);
        for row in values.chunks_exact(width) {
            for ((squares, mean), &value) in scales.iter_mut().zip(&*means).zip(row) {
                *squares += (f64::from(value) - mean).powi(2);
            }
        }
        for squares in scales.iter_mut() {
            *squares = match spread {
                Spread::Population => (*squares / rows).sqrt().max(1e-12).recip(),
                Spread::Nemo => ((*squares / (rows - 1.0).max(1.0)).sqrt() + 1e-5).recip(),
            };
        }

        for row in values.chunks_exact_mut(width) {
            for ((value, mean), scale) in row.iter_mut().zip(&*means).zip(&*scales) {
                *value = ((f64::from(*value) - mean) * scale) as f32;
            }
        }
    }
}
