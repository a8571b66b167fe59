//! Statistics of samples, in loops that vectorise.

use multiversion::multiversion;

/// Exact for a constant signal, so that subtracting the mean leaves exact zeros.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn mean(samples: &[f32]) -> f32 {
    let (rows, rest) = samples.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for row in rows {
        sums.iter_mut().zip(row).for_each(|(sum, &sample)| *sum += f64::from(sample));
    }
    let sum: f64 = sums.into_iter().chain(rest.iter().map(|&sample| f64::from(sample))).sum();
    (sum / samples.len().max(1) as f64) as f32
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn mean_square(samples: &[f32]) -> f64 {
    let (rows, rest) = samples.as_chunks::<8>();
    let square = |&sample: &f32| f64::from(sample).powi(2);
    let mut sums = [0.0; 8];
    for row in rows {
        sums.iter_mut().zip(row).for_each(|(sum, sample)| *sum += square(sample));
    }
    sums.into_iter().chain(rest.iter().map(square)).sum::<f64>() / samples.len() as f64
}

/// The largest distance of a sample from `centre`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn max_deviation(samples: &[f32], centre: f32) -> f32 {
    // Non-negative floats sort like their bits, and an integer maximum vectorises (it has no NaN).
    let bits = samples.iter().map(|sample| (sample - centre).abs().to_bits());
    f32::from_bits(bits.fold(0, u32::max))
}

/// The index of the first sample of the largest magnitude.
pub(crate) fn loudest(samples: &[f32]) -> usize {
    let peak = max_deviation(samples, 0.0);
    samples.iter().position(|sample| sample.abs() == peak).unwrap_or(0)
}
