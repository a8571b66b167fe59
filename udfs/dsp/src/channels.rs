//! Extracting, interleaving and mixing down channels.

use std::borrow::Cow;
use std::ops::Range;

use multiversion::multiversion;

use crate::error::within;
use crate::{KernelError, Signal, Waveform, output};

/// The mean of all channels.
pub fn mono(signal: Signal<'_>) -> Waveform {
    let samples = match signal.channels {
        2 => {
            let (pairs, _) = signal.samples.as_chunks();
            output::collect(pairs.iter().map(|[left, right]| (left + right) * 0.5))
        }
        channels => {
            let frames = signal.samples.chunks_exact(channels);
            output::collect(frames.map(|frame| frame.iter().sum::<f32>() / channels as f32))
        }
    };
    Waveform { samples, channels: 1, rate: signal.rate }
}

/// The samples of [`mono`], with no copy of a signal that has one channel.
pub(crate) fn mono_samples(signal: Signal<'_>) -> Cow<'_, [f32]> {
    match signal.channels {
        1 => Cow::Borrowed(signal.samples),
        _ => Cow::Owned(mono(signal).samples),
    }
}

/// One channel, counted from 0.
pub fn channel(signal: Signal<'_>, index: usize) -> Result<Waveform, KernelError> {
    within("index", index, 0..=signal.channels - 1)?;
    let frames = signal.samples.chunks_exact(signal.channels);
    let samples = output::collect(frames.map(|frame| frame[index]));
    Ok(Waveform { samples, channels: 1, rate: signal.rate })
}

/// Fills `into` with one channel from sample `start` on, and with zeros outside the signal.
/// Returns the part of `into` that lies inside.
pub(crate) fn read_channel(
    signal: Signal<'_>,
    channel: usize,
    start: i64,
    into: &mut [f32],
) -> Range<usize> {
    let index = |sample: i64| (sample - start).clamp(0, into.len() as i64) as usize;
    let inside = index(0)..index(signal.frames() as i64);
    into[..inside.start].fill(0.0);
    into[inside.end..].fill(0.0);

    let from = &signal.samples[start.clamp(0, signal.frames() as i64) as usize * signal.channels..];
    copy_channel(from, channel, signal.channels, &mut into[inside.clone()]);
    inside
}

/// Fills `into` with one channel of the interleaved `from`, which must be long enough.
pub(crate) fn copy_channel(from: &[f32], channel: usize, channels: usize, into: &mut [f32]) {
    match channels {
        1 => into.copy_from_slice(&from[..into.len()]),
        2 => copy_stereo_channel(from.as_chunks().0, channel, into),
        _ => {
            into.iter_mut().zip(from.chunks_exact(channels)).for_each(|(to, at)| *to = at[channel])
        }
    }
}

/// Writes `from` as one channel of the interleaved `into`, until either one ends.
pub(crate) fn write_channel(from: &[f32], channel: usize, channels: usize, into: &mut [f32]) {
    if channels == 1 {
        let len = from.len().min(into.len());
        into[..len].copy_from_slice(&from[..len]);
    } else if channels == 2 {
        write_stereo_channel(from, channel, into.as_chunks_mut().0);
    } else {
        into.chunks_exact_mut(channels).zip(from).for_each(|(to, &value)| to[channel] = value);
    }
}

/// Interleaves planar channels and appends them to `out`. Unlike the decoders' `interleave`, this
/// function does not need `out` to be zero-filled first.
pub(crate) fn append_planes(planes: &[f32], channels: usize, out: &mut Vec<f32>) {
    let len = planes.len() / channels;
    match channels {
        1 => out.extend_from_slice(planes),
        2 => {
            let (left, right) = planes.split_at(len);
            out.extend(left.iter().zip(right).flat_map(|(&left, &right)| [left, right]));
        }
        _ => out.extend((0..len).flat_map(|at| planes[at..].iter().step_by(len))),
    }
}

// Stereo has its own loops, because the compiler only vectorises a stride that it knows.

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn copy_stereo_channel(from: &[[f32; 2]], channel: usize, into: &mut [f32]) {
    for (to, &[left, right]) in into.iter_mut().zip(from) {
        *to = if channel == 0 { left } else { right };
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn write_stereo_channel(from: &[f32], channel: usize, into: &mut [[f32; 2]]) {
    for (to, &value) in into.iter_mut().zip(from) {
        let [left, right] = *to;
        *to = if channel == 0 { [value, right] } else { [left, value] };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 9.0];

    fn signal(channels: usize) -> Signal<'static> {
        Signal { samples: &SAMPLES, channels, rate: 8000 }
    }

    #[test]
    fn mono_is_the_mean_of_the_channels() {
        assert_eq!(mono(signal(1)).samples, SAMPLES);
        assert_eq!(mono(signal(2)).samples, [1.5, 3.5, 7.0]);
        assert_eq!(mono(signal(3)).samples, [2.0, 6.0]);
    }

    #[test]
    fn channels_count_from_zero() {
        assert_eq!(channel(signal(3), 2).unwrap().samples, [3.0, 9.0]);
        let error = channel(signal(2), 2).unwrap_err();
        assert_eq!(error.to_string(), "index must be from 0 to 1, not 2");
    }

    #[test]
    fn planes_are_interleaved_after_what_is_there() {
        let appended = |channels| {
            let mut out = vec![0.0];
            append_planes(&SAMPLES, channels, &mut out);
            out
        };
        assert_eq!(appended(1), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 9.0]);
        assert_eq!(appended(2), [0.0, 1.0, 4.0, 2.0, 5.0, 3.0, 9.0]);
        assert_eq!(appended(3), [0.0, 1.0, 3.0, 5.0, 2.0, 4.0, 9.0]);
    }

    #[test]
    fn reading_outside_the_signal_gives_zeros() {
        let mut into = [7.0; 5];
        assert_eq!(read_channel(signal(2), 1, -1, &mut into), 1..4);
        assert_eq!(into, [0.0, 2.0, 4.0, 9.0, 0.0]);
        for start in [-100, 3, 100] {
            into.fill(7.0);
            assert!(read_channel(signal(2), 0, start, &mut into).is_empty());
            assert_eq!(into, [0.0; 5]);
        }
    }
}
