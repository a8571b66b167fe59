//! The distortion of a lossy codec: audio is encoded and decoded again, with no delay.

use opusic_c::{Channels, Decoder};

use crate::channels::write_channel;
use crate::encode::opus::{failed, sample_rate};
use crate::{KernelError, OpusEncoder, Signal, Waveform, channel, output, resample};

/// A lossy codec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    /// Mono and stereo are one stream. With more channels, each is a stream of its own.
    Opus {
        /// The bit rate of each stream.
        kbps: f64,
    },
    /// G.711's µ-law.
    MuLaw,
    /// G.711's A-law.
    ALaw,
}

/// Passes audio through a codec that runs at `rate`, or for Opus at the next rate that it takes.
/// The result has the input's rate and length.
pub fn codec(signal: Signal<'_>, codec: Codec, rate: u32) -> Result<Waveform, KernelError> {
    let rate = if let Codec::Opus { .. } = codec { OpusEncoder::rate_for(rate) } else { rate };
    if rate == signal.rate {
        return at_own_rate(signal, codec);
    }
    let decoded = at_own_rate(resample(signal, rate)?.signal(), codec)?;
    let mut result = resample(decoded.signal(), signal.rate)?;
    // Both resamplings round the length up.
    result.samples.truncate(signal.samples.len());
    Ok(result)
}

fn at_own_rate(signal: Signal<'_>, codec: Codec) -> Result<Waveform, KernelError> {
    Ok(signal.with_samples(match codec {
        Codec::MuLaw => compand(signal.samples, mu_law),
        Codec::ALaw => compand(signal.samples, a_law),
        Codec::Opus { kbps } if signal.channels <= 2 => opus(signal, kbps)?,
        Codec::Opus { kbps } => {
            let mut samples = output::collect(signal.samples.iter().copied());
            for index in 0..signal.channels {
                let decoded = opus(channel(signal, index)?.signal(), kbps)?;
                write_channel(&decoded, index, signal.channels, &mut samples);
            }
            samples
        }
    }))
}

fn opus(signal: Signal<'_>, kbps: f64) -> Result<Vec<f32>, KernelError> {
    let encoder = OpusEncoder::new(signal.channels, signal.rate, kbps)?;
    let channels = if signal.channels == 1 { Channels::Mono } else { Channels::Stereo };
    let mut decoder = Decoder::new(channels, sample_rate(signal.rate)?).map_err(failed)?;
    let lag = encoder.lookahead() * signal.channels;
    let mut block = vec![0.0; encoder.packet_frames() * signal.channels];
    let mut samples = output::with_capacity(lag + signal.samples.len() + block.len());
    for packet in encoder.packets(signal.samples) {
        decoder.decode_float_to_slice(&packet?, &mut block, false).map_err(failed)?;
        samples.extend_from_slice(&block);
    }
    samples.drain(..lag);
    samples.truncate(signal.samples.len());
    Ok(samples)
}

/// `law` maps a 16-bit magnitude to the magnitude that its code decodes to.
fn compand(samples: &[f32], law: impl Fn(u32) -> u32) -> Vec<f32> {
    output::collect(samples.iter().map(|sample| {
        let pcm = (sample * 32768.0).round() as i32;
        let magnitude = law(pcm.unsigned_abs()) as f32 / 32768.0;
        if pcm < 0 { -magnitude } else { magnitude }
    }))
}

/// With its bias, µ-law has 16 even steps in each octave.
fn mu_law(magnitude: u32) -> u32 {
    const BIAS: u32 = 132;
    let biased = (magnitude + BIAS).min(32_767);
    middle_of_step(biased, biased.ilog2()) - BIAS
}

/// A-law has 16 even steps in each octave from 256 on, and the smallest of those steps below 256.
fn a_law(magnitude: u32) -> u32 {
    let magnitude = magnitude.min(32_767);
    middle_of_step(magnitude, magnitude.max(256).ilog2())
}

fn middle_of_step(magnitude: u32, octave: u32) -> u32 {
    let step = 1 << (octave - 4);
    (magnitude & !(step - 1)) + step / 2
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{voice, vowel};

    /// The delay of `found` in samples, and its correlation with `original` at that delay.
    fn delay(found: &[f32], original: &[f32]) -> (isize, f32) {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let scale = (dot(found, found) * dot(original, original)).sqrt();
        let at = |lag: isize| {
            let (late, early) = (lag.max(0) as usize, (-lag).max(0) as usize);
            (lag, dot(&found[late..], &original[early..]) / scale)
        };
        (-400..=400).map(at).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
    }

    #[test]
    fn opus_keeps_every_channel_in_step_at_any_rate() {
        for (rate, channels) in [(8000, 1), (11_025, 2), (16_000, 3), (44_100, 1), (96_000, 1)] {
            let glide = |index: usize| move |time: f64| 110.0 + 40.0 * index as f64 + 90.0 * time;
            let planes = Vec::from_iter((0..channels).map(|it| voice(rate, glide(it), vowel)));
            let frames = rate as usize * 2 / 3;
            let samples =
                Vec::from_iter((0..frames).flat_map(|at| planes.iter().map(move |it| it[at])));
            let signal = Signal { samples: &samples, channels, rate };
            for kbps in [16.0, 64.0] {
                let kbps = kbps * if channels == 2 { 2.0 } else { 1.0 };
                let coded = codec(signal, Codec::Opus { kbps }, rate).unwrap();
                assert_eq!((coded.rate, coded.samples.len()), (rate, samples.len()));
                for (index, plane) in planes.iter().enumerate() {
                    let found = channel(coded.signal(), index).unwrap().samples;
                    let (lag, likeness) = delay(&found, &plane[..frames]);
                    let case = format!("{rate} Hz, {kbps} kbit/s: lag {lag}, {likeness}");
                    assert!(lag.abs() as f64 <= 1e-4 * f64::from(rate), "{case}");
                    assert!((0.85..1.0).contains(&likeness), "{case}");
                }
            }
        }
    }

    #[test]
    fn any_length_comes_back() {
        for (frames, rate) in [(1, 16_000), (1, 44_100), (216, 16_000), (217, 16_000), (99, 100)] {
            let signal = Signal { samples: &vec![0.25; frames], channels: 1, rate };
            for kind in [Codec::Opus { kbps: 6.0 }, Codec::MuLaw, Codec::ALaw] {
                for own_rate in [rate, 8000] {
                    assert_eq!(codec(signal, kind, own_rate).unwrap().samples.len(), frames);
                }
            }
        }
    }
}
