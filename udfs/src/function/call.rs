//! What a kernel is given: one row's arguments, and the session's context.

use std::borrow::Cow;
use std::ops::Deref;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use wavefeed_dsp::{Signal, Waveform};
use wavefeed_tensor::{AudioColumn, AudioRef, Fault, Format, Tensor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Arg, Args, Call, Param, Value};
use crate::Context;

/// A tensor with its values at hand.
#[derive(Debug)]
pub(crate) struct Loaded<'a> {
    /// Always in the exact encoding.
    pub(crate) format: Format,
    pub(crate) values: Cow<'a, [f32]>,
}

impl Loaded<'_> {
    /// The values of a waveform as a kernel takes them.
    pub(crate) fn signal(&self) -> Signal<'_> {
        Signal { samples: &self.values, channels: self.format.channels, rate: self.format.rate }
    }
}

impl Param {
    /// With [`Self::SECONDS`], the two ways to say a length; see [`Args::length`].
    pub(crate) const LENGTH: Self =
        Self::integer("length", 1, u32::MAX as i64, "The length in samples or frames.").optional();
    pub(crate) const SECONDS: Self =
        Self::number("seconds", 0.0, 1e6, "The length in seconds, in place of `length`.")
            .optional();
}

impl<'a> Args<'a> {
    /// The frames of `format` that `length` or `seconds` stands for.
    pub(crate) fn length(&self, format: &Format) -> Result<usize, Fault> {
        match (self.optional("length"), self.optional("seconds")) {
            (Some(frames), None) => Ok(frames),
            (None, Some(seconds)) => Ok(format.frames_in(seconds)),
            _ => Err(Fault::invalid("give either `length`, in samples or frames, or `seconds =>`")),
        }
    }

    /// Calls the function once, outside DataFusion, with this as its first argument.
    pub(crate) fn run_on(
        &self,
        x: &'a Tensor<'a>,
        context: &'a Context,
    ) -> crate::Result<Value<'a>> {
        let mut args = self.clone();
        args.values[0] = Arg::Part(x);
        (self.function.run)(&Call { args, context }).map_err(|fault| self.function.fail(fault))
    }
}

impl<'a> Call<'a> {
    /// A tensor, with nothing read yet.
    pub(crate) fn tensor(&self, name: &str) -> Result<Tensor<'a>, Fault> {
        match self.given(name) {
            Arg::Tensor(bytes) => Tensor::parse(bytes),
            Arg::Part(tensor) => Ok(*tensor),
            _ => Err(Fault::invalid(format!("`{name}` must be a waveform or features"))),
        }
    }

    /// Reads a tensor's values, or a slice's.
    pub(crate) fn load(&self, tensor: Tensor<'a>) -> Result<Loaded<'a>, Fault> {
        Ok(Loaded { format: tensor.format().exact(), values: tensor.values(self.context.packs())? })
    }

    /// The values of an argument that must be a waveform.
    pub(crate) fn waveform(&self, name: &str) -> Result<Loaded<'a>, Fault> {
        let tensor = self.tensor(name)?;
        if !tensor.format().is_waveform() {
            return Err(Fault::invalid(format!(
                "`{name}` must be a waveform, not features; make this call before computing them"
            )));
        }
        self.load(tensor)
    }

    /// The values of an argument that must be features.
    pub(crate) fn features(&self, name: &str) -> Result<Loaded<'a>, Fault> {
        let tensor = self.tensor(name)?;
        if tensor.format().is_waveform() {
            return Err(Fault::invalid(format!(
                "`{name}` must be features, not a waveform; call log_mel, mfcc or spectrogram on it first"
            )));
        }
        self.load(tensor)
    }

    /// The reference or path in an argument; none if it holds a tensor.
    pub(crate) fn audio(&self, name: &str) -> Result<Option<AudioRef<'a>>, Fault> {
        match self.given(name) {
            Arg::Audio(array, row) => {
                Ok(AudioColumn::new(array).and_then(|column| column.get(row)))
            }
            Arg::Text(path) => self.context.recordings.locate(path).map(Some),
            _ => Ok(None),
        }
    }

    /// The format of a tensor, or of what a reference would decode to; none if its header cannot
    /// be read.
    pub(crate) fn format(&self, name: &str) -> Result<Option<Format>, Fault> {
        match self.audio(name)? {
            Some(audio) => self.context.recordings.format(&audio),
            None => Ok(Some(*self.tensor(name)?.format())),
        }
    }

    /// The call's result, made from `x`. What was padding in `x` stays padding.
    pub(crate) fn result(&self, format: Format, values: Vec<f32>) -> Result<Value<'a>, Fault> {
        let x = self.tensor("x")?;
        let unpadded = match x.unpadded_frames() {
            _ if x.padding() == 0 => None,
            0 => Some(0),
            frames => self.resize(Format { frames, ..*x.format() }).map(|format| format.frames),
        };
        let padding = unpadded.map_or(0, |frames| format.frames.saturating_sub(frames));
        Value::tensor(format, padding, values)
    }

    /// As [`Self::result`], for a waveform.
    pub(crate) fn waveform_result(&self, sound: Waveform) -> Result<Value<'a>, Fault> {
        let format = Format::waveform(sound.signal().frames(), sound.channels, sound.rate);
        self.result(format, sound.samples)
    }

    /// This row's draws at this place in the query. Each call of it starts the same sequence.
    pub(crate) fn rng(&self) -> Result<Xoshiro256PlusPlus, Fault> {
        let Some(row) = self.optional("row") else {
            return Err(Fault::invalid(
                "a draw follows from the row's `id`, and this row has none",
            ));
        };
        let place: &str = self.get("draw");
        Ok(Xoshiro256PlusPlus::seed_from_u64(xxh3_64_with_seed(place.as_bytes(), row)))
    }
}

impl<'a> Deref for Call<'a> {
    type Target = Args<'a>;

    fn deref(&self) -> &Args<'a> {
        &self.args
    }
}
