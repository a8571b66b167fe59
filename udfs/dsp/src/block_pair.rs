//! Two blocks of one channel as the real and imaginary parts of complex numbers. A real filter does
//! not mix the parts, so one complex FFT filters both blocks.

use multiversion::multiversion;
use num_complex::Complex32;

use crate::Signal;
use crate::channels::{read_channel, write_channel};

/// Fills `pair` with the block of one channel that begins at `start`, and the one `advance` later.
pub(crate) fn read(
    signal: Signal<'_>,
    channel: usize,
    (start, advance): (i64, usize),
    scratch: &mut Vec<f32>,
    pair: &mut [Complex32],
) {
    let len = advance + pair.len();
    let inside = usize::try_from(start).ok().and_then(|at| signal.samples.get(at..at + len));
    let samples = inside.filter(|_| signal.channels == 1).unwrap_or_else(|| {
        let samples = first(scratch, len);
        read_channel(signal, channel, start, samples);
        samples
    });
    join(samples, &samples[advance..], pair);
}

/// Writes the early block and then the late one as a channel of `into`, until either side ends.
pub(crate) fn write(
    pair: &[Complex32],
    (channel, channels): (usize, usize),
    scratch: &mut Vec<f32>,
    into: &mut [f32],
) {
    match into.get_mut(..2 * pair.len()).filter(|_| channels == 1) {
        Some(into) => split(pair, into),
        None => {
            let samples = first(scratch, 2 * pair.len());
            split(pair, samples);
            write_channel(samples, channel, channels, into);
        }
    }
}

fn first(scratch: &mut Vec<f32>, len: usize) -> &mut [f32] {
    scratch.resize(scratch.len().max(len), 0.0);
    &mut scratch[..len]
}

#[multiversion(targets("x86_64+avx2"))]
fn join(early: &[f32], late: &[f32], pair: &mut [Complex32]) {
    for ((both, &re), &im) in pair.iter_mut().zip(early).zip(late) {
        *both = Complex32 { re, im };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn split(pair: &[Complex32], into: &mut [f32]) {
    let (early, late) = into.split_at_mut(pair.len());
    for ((early, late), both) in early.iter_mut().zip(late).zip(pair) {
        (*early, *late) = (both.re, both.im);
    }
}
