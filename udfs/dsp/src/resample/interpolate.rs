//! Interpolation of a signal that is oversampled by a factor of at least two.

use std::array;
use std::sync::LazyLock;

use multiversion::multiversion;

use super::sinc::windowed_sinc;

/// The input samples that contribute to one output sample, half on each side.
pub(super) const TAPS: usize = 16;
const BETA: f64 = 12.26;
/// The table has taps for 256 phases between two samples. Other phases are interpolated linearly.
const PHASE_BITS: u32 = 8;
/// Positions are fixed-point numbers with this many bits after the point.
const POINT: u32 = 40;

#[repr(align(64))]
struct Phase {
    taps: [f32; TAPS],
    /// The next phase's taps minus this phase's.
    slope: [f32; TAPS],
}

static PHASES: LazyLock<Vec<Phase>> = LazyLock::new(|| {
    let half_width = (TAPS / 2) as f64;
    let tap = |phase: u32, tap: usize| {
        let time = tap as f64 + 1.0 - half_width - f64::from(phase) / f64::from(1 << PHASE_BITS);
        windowed_sinc(time, 1.0, half_width, BETA)
    };
    let phases = (0..1 << PHASE_BITS).map(|phase| Phase {
        taps: array::from_fn(|i| tap(phase, i) as f32),
        slope: array::from_fn(|i| (tap(phase + 1, i) - tap(phase, i)) as f32),
    });
    phases.collect()
});

/// Fills `into` with the signal at `start`, `start + step` and so on. Every position must be at
/// least `TAPS / 2` from the ends of `samples`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn read(samples: &[f32], start: f64, step: f64, into: &mut [f32]) {
    const BETWEEN_BITS: u32 = POINT - PHASE_BITS;
    let fixed = |value: f64| (value * (1u64 << POINT) as f64).round() as u64;
    let phases = &PHASES[..1 << PHASE_BITS];
    let (mut position, step) = (fixed(start - (TAPS / 2 - 1) as f64), fixed(step));
    // Multiplying and summing are separate loops, so that each loop vectorises simply.
    let mut products = [[0.0f32; TAPS / 2]; 64];
    for into in into.chunks_mut(products.len()) {
        for product in &mut products[..into.len()] {
            let near = &samples[(position >> POINT) as usize..][..TAPS];
            let Phase { taps, slope } = &phases[(position >> BETWEEN_BITS) as usize % phases.len()];
            let between = (position % (1 << BETWEEN_BITS)) as f32 / (1u64 << BETWEEN_BITS) as f32;
            let weigh = |i: usize| near[i] * (taps[i] + between * slope[i]);
            *product = array::from_fn(|i| weigh(i) + weigh(i + TAPS / 2));
            position += step;
        }
        for (to, p) in into.iter_mut().zip(&products) {
            *to = ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
        }
    }
}
