//! Turns a network's outputs back into waveforms, and joins their pieces.

use wavefeed_dsp::{Mask, Signal, apply_mask};
use wavefeed_models::Predictor;
use wavefeed_udfs::{Step, Value};

use super::front_end::{is, reject};
use super::pieces::Piece;
use super::record::TracedSignal;
use super::wave::tensor;
use super::{FrontEnd, Outcome, Refusal, Wave};

/// The calls that choose a value's extent or encoding, and leave nothing to undo.
const NEUTRAL: &[&str] = &["mono", "channel", "resample", "quantize", "crop", "pad"];

/// The calls on a waveform that can be undone.
const LINEAR: &[&str] = &["gain", "preemphasis"];

/// The way back from a network's output to audio.
pub(super) enum Inverse {
    /// The output is a waveform that has been through these calls.
    Undo(Vec<Step>),
    /// The output is a spectrogram. Its ratio to the input masks the audio, which has the phase.
    Mask { spectrogram: Step, power: f32, framing: Mask<'static> },
}

/// The way back is found from the input's steps, so a target must have the same ones.
pub(super) fn check_alike(input: &TracedSignal, target: &TracedSignal) -> Result<(), Refusal> {
    let [own, other] = [input, target].map(|it| it.steps.iter().filter(|step| !is(step, NEUTRAL)));
    match own.eq(other) {
        true => Ok(()),
        false => Err(format!("`{}` and `{}` have different front ends", input.name, target.name)),
    }
}

fn check_reversible(steps: &[Step], allowed: &[&str]) -> Result<(), Refusal> {
    steps.iter().find(|step| !is(step, NEUTRAL) && !is(step, allowed)).map_or(Ok(()), |step| {
        Err(format!("its front end calls {}, which cannot be undone", step.function))
    })
}

impl Inverse {
    pub(super) fn of_waveform(steps: &[Step]) -> Result<Self, Refusal> {
        check_reversible(steps, LINEAR)?;
        Ok(Self::Undo(steps.iter().filter(|step| is(step, LINEAR)).cloned().collect()))
    }

    pub(super) fn of_spectrogram(steps: &[Step], front_end: &FrontEnd) -> Result<Self, Refusal> {
        check_reversible(steps, &[LINEAR, &["spectrogram"]].concat())?;
        let spectrogram = steps.iter().find(|step| is(step, &["spectrogram"])).cloned();
        let spectrogram = spectrogram.ok_or("its front end does not call spectrogram")?;
        let mut unfit = ["preset", "n_mels", "window_length"].into_iter();
        if let Some(name) = unfit.find(|name| spectrogram.args.contains_key(*name)) {
            return Err(format!("a spectrogram with `{name}` cannot be turned back into audio"));
        }
        let [n_fft, hop, power] =
            ["n_fft", "hop", "power"].map(|name| spectrogram.number(name).unwrap_or_default());
        if 2.0 * hop > n_fft {
            return Err("its spectrogram's frames overlap by less than half".into());
        }
        let center = spectrogram.flag("center") == Some(true);
        let (n_fft, hop, bins) = (n_fft as usize, hop as usize, front_end.shape[1]);
        let framing = Mask { gains: &[], bins, n_fft, hop, center };
        Ok(Self::Mask { spectrogram, power: power as f32, framing })
    }

    /// Each of the network's outputs as a waveform with the rate and the length of `wave`.
    pub(super) fn rebuild(
        &self,
        front_end: &FrontEnd,
        network: &Predictor,
        wave: Wave,
    ) -> Outcome<Vec<Value>> {
        let (rate, hop) = (wave.rate, front_end.samples - front_end.samples / 4);
        let (mut joined, mut channels) = (Vec::new(), 1);
        let frames = front_end.for_each_batch(wave, hop, 1, |pieces| {
            for Piece { start, audio } in pieces {
                let outputs = self.of_piece(front_end, network, audio.signal())?;
                channels = audio.channels;
                joined.resize(outputs.len(), Vec::new());
                for (joined, output) in joined.iter_mut().zip(outputs) {
                    cross_fade(joined, &output, *start, channels);
                }
            }
            Ok(())
        })?;
        let restore = |mut samples: Vec<f32>| {
            if rate != front_end.rate {
                let signal = Signal { samples: &samples, channels, rate: front_end.rate };
                samples = wavefeed_dsp::resample(signal, rate).map_err(reject)?.samples;
            }
            samples.resize(frames * channels, 0.0);
            Ok(Value::Tensor(tensor(samples, channels, rate)))
        };
        joined.into_iter().map(restore).collect()
    }

    /// The outputs for one piece. Its channels go through in groups of as many as the network has.
    /// A group that lacks some repeats its own, and their results are averaged.
    fn of_piece(
        &self,
        front_end: &FrontEnd,
        network: &Predictor,
        piece: Signal<'_>,
    ) -> Outcome<Vec<Vec<f32>>> {
        let (group, mut outputs) = (front_end.group(), Vec::new());
        for first in (0..piece.channels).step_by(group) {
            let count = group.min(piece.channels - first);
            let of_frame = |frame: usize| {
                (0..group)
                    .map(move |nth| piece.samples[frame * piece.channels + first + nth % count])
            };
            let samples: Vec<_> = (0..piece.frames()).flat_map(of_frame).collect();
            let input = front_end.of_piece(samples.clone())?;
            let predicted = network.predict(input.clone(), front_end.shape);
            outputs.resize(predicted.len(), vec![0.0; piece.samples.len()]);
            for (output, predicted) in outputs.iter_mut().zip(predicted) {
                let heard = Signal { samples: &samples, channels: group, rate: piece.rate };
                let audio = self.audio(heard, &input, predicted);
                for (to, from) in output.chunks_mut(piece.channels).zip(audio.chunks(group)) {
                    for (nth, sample) in from.iter().enumerate() {
                        let copies = (group - nth % count).div_ceil(count);
                        to[first + nth % count] += sample / copies as f32;
                    }
                }
            }
        }
        Ok(outputs)
    }

    fn audio(&self, heard: Signal<'_>, input: &[f32], mut output: Vec<f32>) -> Vec<f32> {
        match self {
            Self::Undo(steps) => {
                for step in steps.iter().rev() {
                    let feedback = step.number("coefficient").unwrap_or(0.0) as f32;
                    let scale = 10_f32.powf(-step.number("db").unwrap_or(0.0) as f32 / 20.0);
                    let mut last = 0.0;
                    for sample in &mut output {
                        last = *sample * scale + feedback * last;
                        *sample = last;
                    }
                }
                output
            }
            Self::Mask { spectrogram, power, framing } => {
                // The frames that pad a short piece say nothing of its last samples.
                let steps = std::slice::from_ref(spectrogram);
                let frames = Step::frames(steps, heard.frames(), heard.rate).unwrap_or(1).max(1);
                output.truncate(frames * framing.bins * heard.channels);
                for (value, &mix) in output.iter_mut().zip(input) {
                    *value =
                        if mix > 0.0 { (*value / mix).max(0.0).powf(1.0 / power) } else { 0.0 };
                }
                apply_mask(heard, Mask { gains: &output, ..*framing }).samples
            }
        }
    }
}

/// Appends a piece that starts at frame `start`, and fades into it where the two overlap.
fn cross_fade(joined: &mut Vec<f32>, piece: &[f32], start: usize, channels: usize) {
    let overlap = &mut joined[start * channels..];
    let (fading, new) = piece.split_at(overlap.len());
    let frames = (overlap.len() / channels) as f32;
    for (index, (old, next)) in overlap.iter_mut().zip(fading).enumerate() {
        *old += (next - *old) * ((index / channels) as f32 + 0.5) / frames;
    }
    joined.extend_from_slice(new);
}
