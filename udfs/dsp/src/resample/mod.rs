//! Changing the sample rate.
//!
//! Every ratio goes through one low-pass filter, applied by FFT. For a simple ratio, the same FFT
//! also changes the rate. Otherwise the FFT oversamples, and a short interpolator follows.

mod bandlimit;
mod interpolate;
mod sinc;
mod stream;
#[cfg(test)]
mod tests;

use self::bandlimit::{Bandlimiter, Design};
pub use self::stream::Resampler;
use crate::channels::write_channel;
use crate::error::within;
use crate::waveform::MAX_RATE;
use crate::{KernelError, Signal, Stride, Waveform, output};

/// The largest factor by which one call changes a rate. The filter's length grows with the factor.
const MAX_FACTOR: u32 = 1024;

/// The same audio at another rate, with no delay. `n` samples become `ceil(n * rate / old rate)`.
pub fn resample(signal: Signal<'_>, rate: u32) -> Result<Waveform, KernelError> {
    if rate == signal.rate {
        return Ok(signal.with_samples(output::collect(signal.samples.iter().copied())));
    }
    let (up, down) = ratio(signal.rate, rate)?;
    let frames = (signal.frames() * up).div_ceil(down);
    let samples = if suits_fft(up) && suits_fft(down) {
        by_ratio(signal, Design::ratio(up, down), frames)?
    } else {
        by_interpolation(signal, down as f64 / up as f64, frames)?
    };
    Ok(Waveform { samples, channels: signal.channels, rate })
}

/// The blocks that [`resample`] works in. `None` if the rates need the interpolator or are invalid.
pub fn resample_stride(from: u32, to: u32) -> Option<Stride> {
    if from == to {
        return Some(Stride::STEPWISE);
    }
    let (up, down) = ratio(from, to).ok().filter(|&(up, down)| suits_fft(up) && suits_fft(down))?;
    let design = Design::ratio(up, down);
    let output = Bandlimiter::cached(design).chunk();
    Some(Stride { input: output / up * down, output, margin: 1 })
}

/// `to / from` in its lowest terms.
fn ratio(from: u32, to: u32) -> Result<(usize, usize), KernelError> {
    let highest = from.saturating_mul(MAX_FACTOR).min(MAX_RATE);
    within("rate", to, from.div_ceil(MAX_FACTOR).max(1)..=highest)?;
    let common = gcd(to, from);
    Ok(((to / common) as usize, (from / common) as usize))
}

/// Reads the audio at every `step`-th sample, through the filter of [`resample`], and keeps its
/// nominal rate: a step of 1.1 plays 10% faster and higher. `n` samples become `ceil(n / step)`.
pub fn resample_by(signal: Signal<'_>, step: f64) -> Result<Waveform, KernelError> {
    within("step", step, 1.0 / f64::from(MAX_FACTOR)..=f64::from(MAX_FACTOR))?;
    if step == 1.0 {
        return resample(signal, signal.rate);
    }
    // In floating point, 9000 / 0.9 is slightly over 10000.
    let frames = (signal.frames() as f64 / step - 1e-6).ceil() as usize;
    Ok(signal.with_samples(match simple_ratio(step) {
        Some(design) => by_ratio(signal, design, frames)?,
        None => by_interpolation(signal, step, frames)?,
    }))
}

/// The usual speeds, such as 0.9 and 1.1, are ratios that need no interpolator.
fn simple_ratio(step: f64) -> Option<Design> {
    let terms = (1..=20).map(|up| (up, (up as f64 * step).round() as usize));
    let mut exact = terms.filter(|&(up, down)| down as f64 / up as f64 == step);
    let (up, down) = exact.next()?;
    (suits_fft(up) && suits_fft(down)).then(|| Design::ratio(up, down))
}

fn by_ratio(signal: Signal<'_>, design: Design, frames: usize) -> Result<Vec<f32>, KernelError> {
    let filter = Bandlimiter::cached(design);
    let mut work = filter.workspace();
    in_chunks(signal, frames, filter.chunk(), |channel, first, into| {
        filter.render(signal, channel, first as i64, &mut work, (channel, signal.channels), into);
    })
}

fn by_interpolation(signal: Signal<'_>, step: f64, frames: usize) -> Result<Vec<f32>, KernelError> {
    let design = Design::oversampling(step);
    let filter = Bandlimiter::cached(design);
    let mut work = filter.workspace();
    let step = step * design.up as f64;
    let chunk = ((filter.chunk() - interpolate::TAPS - 4) as f64 / step) as usize;
    let (mut oversampled, mut planar) = (vec![0.0; filter.chunk()], vec![0.0; chunk.min(frames)]);
    in_chunks(signal, frames, chunk, |channel, first, into| {
        let position = first as f64 * step;
        let start = (position as i64 - interpolate::TAPS as i64 / 2) & !1;
        filter.render(signal, channel, start, &mut work, (0, 1), &mut oversampled);
        let planar = &mut planar[..into.len() / signal.channels];
        interpolate::read(&oversampled, position - start as f64, step, planar);
        write_channel(planar, channel, signal.channels, into);
    })
}

/// Grows the output one chunk at a time, so that each chunk is written while in the CPU cache.
/// `render` takes a channel, the index of the chunk's first sample and the interleaved chunk.
fn in_chunks(
    signal: Signal<'_>,
    frames: usize,
    chunk: usize,
    mut render: impl FnMut(usize, usize, &mut [f32]),
) -> Result<Vec<f32>, KernelError> {
    let mut samples = output::for_shape(&[frames, signal.channels])?;
    for first in (0..frames).step_by(chunk) {
        samples.resize(frames.min(first + chunk) * signal.channels, 0.0);
        for channel in 0..signal.channels {
            render(channel, first, &mut samples[first * signal.channels..]);
        }
    }
    Ok(samples)
}

/// Whether multiples of `term` are lengths that an FFT handles fast and in little memory.
fn suits_fft(term: usize) -> bool {
    let mut rest = term;
    for prime in [2, 3, 5, 7, 11] {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
    }
    rest == 1 && term <= 1024
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
