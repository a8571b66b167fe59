//! Reverberation, by convolution with a room impulse response (RIR).

use multiversion::multiversion;
use num_complex::Complex32;

use crate::channels::read_channel;
use crate::level::match_level;
use crate::stats::loudest;
use crate::transform::Transform;
use crate::{KernelError, Signal, Waveform, block_pair, channel, output, resample};

/// Convolves `signal` with `rir`, and keeps its length, its RMS and the time of the direct sound,
/// which is taken to be the strongest sample of `rir`. A silent `rir` changes nothing.
/// It is first [converted](convert_response), unless the caller has done that.
pub fn reverb(signal: Signal<'_>, rir: Signal<'_>) -> Result<Waveform, KernelError> {
    let converted = convert_response(rir, signal)?;
    let rir = converted.as_ref().map_or(rir, Waveform::signal);
    let strongest = loudest(rir.samples);
    let peak = rir.samples.get(strongest).copied().unwrap_or(0.0).abs();
    if !peak.is_normal() || signal.samples.is_empty() {
        return Ok(signal.with_samples(output::collect(signal.samples.iter().copied())));
    }
    let mut samples = output::with_capacity(signal.samples.len());

    // Taps more than the signal's length away from the direct sound cannot affect the result.
    let (direct, frames) = (strongest / rir.channels, signal.frames());
    let first = direct.saturating_sub(frames - 1);
    let mut taps = vec![0.0; rir.frames().min(direct + frames) - first];
    for index in 0..signal.channels {
        read_channel(rir, index % rir.channels, first as i64, &mut taps);
        taps.iter_mut().for_each(|tap| *tap /= peak);
        convolve(signal, index, &taps, direct - first, &mut samples);
    }
    match_level(&mut samples, signal.samples);
    Ok(signal.with_samples(samples))
}

/// `rir` at the rate of `signal`, or `None` if it suits `signal` as it is. If the channel counts
/// differ, its first channel is taken, because the mean of two microphones would be a comb filter.
pub fn convert_response(
    rir: Signal<'_>,
    signal: Signal<'_>,
) -> Result<Option<Waveform>, KernelError> {
    let is_mixed = ![1, signal.channels].contains(&rir.channels);
    let first = is_mixed.then(|| channel(rir, 0)).transpose()?;
    let rir = first.as_ref().map_or(rir, Waveform::signal);
    if rir.rate == signal.rate { Ok(first) } else { resample(rir, signal.rate).map(Some) }
}

/// Writes one channel of the convolution, from its sample `advance` on, by overlap-save. `into`
/// grows to the signal's length as it is written.
fn convolve(signal: Signal<'_>, channel: usize, taps: &[f32], advance: usize, into: &mut Vec<f32>) {
    let (frames, overlap) = (signal.frames(), taps.len() - 1);
    let blocks = frames.div_ceil((2 * overlap).max(1024)).next_multiple_of(2);
    let mut transform = Transform::at_least(frames.div_ceil(blocks) + overlap);
    let (len, kept) = (transform.len(), transform.len() - overlap);
    let mut response: Vec<Complex32> = taps.iter().map(|tap| (tap / len as f32).into()).collect();
    response.resize(len, Complex32::ZERO);
    transform.forward(&mut response);

    let (mut scratch, mut pair) = (Vec::new(), vec![Complex32::ZERO; len]);
    for start in (0..frames).step_by(2 * kept) {
        let first = (start + advance) as i64 - overlap as i64;
        block_pair::read(signal, channel, (first, kept), &mut scratch, &mut pair);
        transform.forward(&mut pair);
        multiply(&mut pair, &response);
        transform.inverse(&mut pair);
        into.resize(into.len().max(frames.min(start + 2 * kept) * signal.channels), 0.0);
        let into = &mut into[start * signal.channels..];
        block_pair::write(&pair[overlap..], (channel, signal.channels), &mut scratch, into);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn multiply(bins: &mut [Complex32], gains: &[Complex32]) {
    for (bin, gain) in bins.iter_mut().zip(gains) {
        *bin *= gain;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{RATE, assert_close, click, hiss, mono};

    /// A direct sound at `delay`, among weaker reflections that decay.
    fn room(len: usize, delay: usize) -> Vec<f32> {
        let decay = |at: usize| 0.3 * (1.0 - at as f32 / len as f32);
        let mut rir: Vec<f32> = hiss(len).iter().enumerate().map(|(at, x)| x * decay(at)).collect();
        rir[delay] = 0.8;
        rir
    }

    #[test]
    fn equals_the_convolution_at_the_level_of_the_input() {
        for (frames, taps, delay) in [(5000, 300, 40), (200, 3000, 900), (1, 50, 7), (3000, 1, 0)] {
            let (dry, rir) = (hiss(frames), room(taps, delay));
            let heard = |at: usize, tap: usize| Some(rir[tap] * dry.get(at.checked_sub(tap)?)?);
            let mut expected: Vec<f32> = (delay..delay + frames)
                .map(|at| (0..taps).filter_map(|tap| heard(at, tap)).sum())
                .collect();
            match_level(&mut expected, &dry);
            assert_close(&reverb(mono(&dry), mono(&rir)).unwrap().samples, &expected, 1e-5);
        }
    }

    #[test]
    fn the_direct_sound_stays_in_place_and_an_echo_keeps_its_time_at_any_rate() {
        for rate in [8000, RATE, 44_100, 48_000] {
            let mut rir = click(rate as usize / 4, rate as usize / 100);
            rir[rate as usize * 11 / 100] = 0.5;
            let rir = Signal { samples: &rir, channels: 1, rate };
            let wet = reverb(mono(&click(8000, 1000)), rir).unwrap().samples;
            assert_eq!((loudest(&wet), 2000 + loudest(&wet[2000..])), (1000, 2600), "{rate}");
        }
    }

    #[test]
    fn a_stereo_room_gives_each_channel_its_own_or_else_its_first() {
        let rir = Signal { samples: &[1.0, 0.0, 0.0, 1.0, 0.0, 0.0], channels: 2, rate: RATE };
        let stereo = Signal { samples: &[0.5, 0.25, 0.0, 0.0], channels: 2, rate: RATE };
        assert_close(&reverb(stereo, rir).unwrap().samples, &[0.5, 0.0, 0.0, 0.25], 1e-6);
        assert_close(&reverb(mono(&[0.5, 0.0]), rir).unwrap().samples, &[0.5, 0.0], 1e-6);
    }

    #[test]
    fn a_silent_room_changes_nothing() {
        assert_eq!(reverb(mono(&hiss(99)), mono(&[0.0; 40])).unwrap().samples, hiss(99));
    }
}
