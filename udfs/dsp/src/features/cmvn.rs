//! Mean and variance normalisation.

use multiversion::multiversion;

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
pub(super) enum StdDev {
    /// Divides by `n`. The result is at least 1e-12.
    Population,
    /// Divides by `n - 1`, and adds 1e-5 to the result.
    Nemo,
}

/// Gives each channel of `[frames, bins, channels]` mean 0 and variance 1 along an axis. Values
/// that are constant along the axis become 0.
pub fn cmvn(values: &[f32], bins: usize, channels: usize, axis: Axis) -> Vec<f32> {
    let mut values = output::collect(values.iter().copied());
    match axis {
        Axis::Time => standardize_over_time(&mut values, bins * channels, StdDev::Population),
        Axis::Bins => {
            let mut columns = Columns::new(channels);
            for frame in values.chunks_exact_mut(bins * channels) {
                standardize(&mut columns, frame, StdDev::Population);
            }
        }
    }
    values
}

pub(super) fn standardize_over_time(values: &mut [f32], width: usize, std_dev: StdDev) {
    standardize(&mut Columns::new(width), values, std_dev);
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
}

#[multiversion(targets("x86_64+avx2"))]
fn standardize(columns: &mut Columns, values: &mut [f32], std_dev: StdDev) {
    let Columns { means, scales } = columns;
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
        *squares = match std_dev {
            StdDev::Population => (*squares / rows).sqrt().max(1e-12).recip(),
            StdDev::Nemo => ((*squares / (rows - 1.0).max(1.0)).sqrt() + 1e-5).recip(),
        };
    }

    for row in values.chunks_exact_mut(width) {
        for ((value, mean), scale) in row.iter_mut().zip(&*means).zip(&*scales) {
            *value = ((f64::from(*value) - mean) * scale) as f32;
        }
    }
}
