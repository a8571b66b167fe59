//! The waveform that a function is given, which is read once from start to end.

use wavefeed_dsp::Signal;
use wavefeed_udfs::{Chunks, Elements, FunctionError, TensorValue, Value};

use super::Outcome;

/// The most frames that are passed on at once, so that a large chunk is never copied whole.
const PART: usize = 1 << 16;

pub(super) struct Wave {
    pub(super) rate: u32,
    pub(super) channels: usize,
    /// The samples that have been read and not passed on.
    head: Vec<f32>,
    rest: Chunks,
}

impl Wave {
    pub(super) fn open(argument: Option<Value>) -> Outcome<Self> {
        let Some(Value::Chunks(mut rest)) = argument else { return Err(not_a_waveform()) };
        let first = rest.next().filter(|first| !first.shape.contains(&0));
        let first = first.ok_or_else(|| FunctionError::reject("the waveform is empty"))?;
        let (rate, channels) = match (first.rate, first.hop, &first.shape[..]) {
            (Some(rate), Some(1), &[_]) => (rate, 1),
            (Some(rate), Some(1), &[_, channels]) => (rate, channels),
            _ => return Err(not_a_waveform()),
        };
        Ok(Self { rate, channels, head: samples_of(first)?, rest })
    }

    /// All of the waveform, if it is at most this many seconds long.
    pub(super) fn if_within(&mut self, seconds: f64) -> Outcome<Option<Signal<'_>>> {
        let most = (seconds * f64::from(self.rate)).round() as usize * self.channels;
        while self.head.len() <= most {
            let Some(chunk) = self.rest.next() else {
                let Self { rate, channels, .. } = *self;
                return Ok(Some(Signal { samples: &self.head, channels, rate }));
            };
            self.head.extend(samples_of(chunk)?);
        }
        Ok(None)
    }

    /// Passes on consecutive parts, and returns the number of frames.
    pub(super) fn for_each(
        self,
        mut visit: impl FnMut(Signal<'_>) -> Outcome<()>,
    ) -> Outcome<usize> {
        let Self { rate, channels, head, rest } = self;
        let mut frames = 0;
        for chunk in std::iter::once(Ok(head)).chain(rest.map(samples_of)) {
            for samples in chunk?.chunks(PART * channels) {
                frames += samples.len() / channels;
                visit(Signal { samples, channels, rate })?;
            }
        }
        Ok(frames)
    }
}

/// A waveform as functions take and give it.
pub(super) fn tensor(samples: Vec<f32>, channels: usize, rate: u32) -> TensorValue {
    let shape = vec![samples.len() / channels, channels];
    TensorValue { values: Elements::Floats(samples), shape, rate: Some(rate), hop: None }
}

fn samples_of(chunk: TensorValue) -> Outcome<Vec<f32>> {
    let Elements::Floats(samples) = chunk.values else { return Err(not_a_waveform()) };
    match wavefeed_dsp::finite_range(&samples) {
        Some(_) => Ok(samples),
        None => Err(FunctionError::reject("a sample is not finite")),
    }
}

fn not_a_waveform() -> FunctionError {
    FunctionError::fatal(
        "it takes a waveform, such as decode_audio(audio), and computes its own features",
    )
}
