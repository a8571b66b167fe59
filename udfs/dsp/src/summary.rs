//! One number from many samples, in loops that vectorise.

use multiversion::multiversion;

/// Exact for a constant, so that taking it away leaves true silence.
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

/// The furthest that any sample is from `centre`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn peak_about(samples: &[f32], centre: f32) -> f32 {
    // Magnitudes have the order of their bits, and integers have no NaN to hold the compiler back.
    let bits = samples.iter().map(|sample| (sample - centre).abs().to_bits());
    f32::from_bits(bits.fold(0, u32::max))
}

/// The index of the first sample of the largest magnitude.
pub(crate) fn loudest(samples: &[f32]) -> usize {
    let peak = peak_about(samples, 0.0);
    samples.iter().position(|sample| sample.abs() == peak).unwrap_or(0)
}
