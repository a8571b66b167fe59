//! The moments of each bin, which add up over clips without losing precision.

use crate::output;

/// The moments of `[frames, width]` as one list: the number of frames, then each column's mean, and
/// then each column's sum of squared distances from its mean.
pub fn moments(values: &[f32], width: usize) -> Vec<f64> {
    let count = (values.len() / width) as f64;
    let mut moments = vec![0.0; 1 + 2 * width];
    moments[0] = count;
    let (means, squares) = moments[1..].split_at_mut(width);
    for frame in values.chunks_exact(width) {
        means.iter_mut().zip(frame).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    means.iter_mut().for_each(|sum| *sum /= count);
    for frame in values.chunks_exact(width) {
        for ((squares, mean), &value) in squares.iter_mut().zip(&*means).zip(frame) {
            *squares += (f64::from(value) - mean).powi(2);
        }
    }
    moments
}

/// Adds the [`moments`] of more frames of the same width, by Chan, Golub and LeVeque's update.
pub fn merge_moments(total: &mut [f64], more: &[f64]) {
    let (width, before, added) = (total.len() / 2, total[0], more[0]);
    let share = added / (before + added);
    total[0] += added;
    for mean in 1..=width {
        let gap = more[mean] - total[mean];
        total[mean] += gap * share;
        total[mean + width] += more[mean + width] + gap * gap * before * share;
    }
}

/// Subtracts each column's mean from `[frames, width]`, and divides by its standard deviation. A
/// column whose deviation is nil is not scaled, because other clips may vary there.
pub fn standardize(values: &[f32], means: &[f32], deviations: &[f32]) -> Vec<f32> {
    let mut values = output::collect(values.iter().copied());
    for frame in values.chunks_exact_mut(means.len()) {
        for ((value, mean), &deviation) in frame.iter_mut().zip(means).zip(deviations) {
            *value = (*value - mean) / if deviation > 1e-12 { deviation } else { 1.0 };
        }
    }
    values
}
