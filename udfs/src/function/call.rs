//! A kernel's input: one row's arguments and the session's context.

use std::borrow::Cow;
use std::ops::Deref;

use arrow::array::{ArrayRef, AsArray};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use wavefeed_dsp::{Signal, Waveform};
use wavefeed_tensor::{AudioColumn, AudioRef, Fault, Format, Leaf, Leaves, Tensor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Arg, Args, Call, Param, Value};
use crate::Context;

/// A tensor whose values are in memory.
#[derive(Debug)]
pub(crate) struct Loaded<'a> {
    /// The encoding is always `f32`.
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
    /// This and [`Self::SECONDS`] are the two ways to give a length; see [`Args::length`].
    pub(crate) const LENGTH: Self =
        Self::integer("length", 1, u32::MAX as i64, "The length in samples or frames.").optional();
    pub(crate) const SECONDS: Self =
        Self::number("seconds", 0.0, 1e6, "The length in seconds, instead of `length`.").optional();
}

impl<'a> Args<'a> {
    /// Converts the `length` or `seconds` argument to a number of frames of `format`.
    pub(crate) fn length(&self, format: &Format) -> Result<usize, Fault> {
        match (self.optional("length"), self.optional("seconds")) {
            (Some(frames), None) => Ok(frames),
            (None, Some(_)) if !format.has_time() => {
                Err(Fault::invalid(format!("{format} has no time axis; give `length`")))
            }
            (None, Some(seconds)) => Ok(format.frames_in(seconds)),
            _ => Err(Fault::invalid("give either `length`, in samples or frames, or `seconds =>`")),
        }
    }

    /// Calls the function once, outside DataFusion, with `x` as the first argument.
    pub(crate) fn run_on(
        &self,
        x: &'a Tensor<'a>,
        context: &'a Context,
    ) -> crate::Result<Value<'a>> {
        let mut args = self.clone();
        args.values[0] = Arg::Slice(x);
        (self.function.run)(&Call::new(args, context)).map_err(|fault| self.function.fail(fault))
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(args: Args<'a>, context: &'a Context) -> Self {
        Self { args, context, constant_classes: Default::default() }
    }

    /// A tensor argument. Its values are not read yet.
    pub(crate) fn tensor(&self, name: &str) -> Result<Tensor<'a>, Fault> {
        match self.given(name) {
            Arg::Tensor(bytes) => Tensor::parse(bytes),
            Arg::Slice(tensor) => Ok(*tensor),
            _ => Err(Fault::invalid(format!("`{name}` must be a waveform or features"))),
        }
    }

    /// Whether `x` is one chunk of a streamed recording.
    pub(crate) fn is_on_chunk(&self) -> bool {
        matches!(self.given("x"), Arg::Slice(_))
    }

    /// Reads a tensor's values, or a slice's.
    pub(crate) fn load(&self, tensor: Tensor<'a>) -> Result<Loaded<'a>, Fault> {
        if tensor.format().is_integer() {
            return Err(Fault::invalid(
                "it cannot take integers such as tokens, which only crop, pad, frames, seconds and to_list take",
            ));
        }
        Ok(Loaded { format: tensor.format().exact(), values: tensor.values(self.context.packs())? })
    }

    /// The values of an argument that must be a waveform.
    pub(crate) fn waveform(&self, name: &str) -> Result<Loaded<'a>, Fault> {
        self.load(self.unread_waveform(name)?)
    }

    /// An argument that must be a waveform. Its values are not read yet.
    pub(crate) fn unread_waveform(&self, name: &str) -> Result<Tensor<'a>, Fault> {
        let tensor = self.tensor(name)?;
        if !tensor.format().is_waveform() {
            return Err(Fault::invalid(format!(
                "`{name}` must be a waveform, not features; make this call before computing them"
            )));
        }
        Ok(tensor)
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

    /// The reference or path in an argument, or `None` if the argument is a tensor.
    pub(crate) fn audio(&self, name: &str) -> Result<Option<AudioRef<'a>>, Fault> {
        match self.given(name) {
            Arg::Audio(array, row) => {
                Ok(AudioColumn::new(array).and_then(|column| column.get(row)))
            }
            Arg::Text(path) => self.context.recordings.locate(path).map(Some),
            _ => Ok(None),
        }
    }

    /// The references and tensors of a variadic parameter, or `None` if one of them is null.
    pub(crate) fn leaves(&self, name: &str) -> Option<Vec<Leaf<'a>>> {
        let Arg::Audio(structs, row) = self.given(name) else { return None };
        let mut leaves = Vec::new();
        Leaves::new(structs)?.visit(row, &mut |leaf| leaves.push(leaf));
        leaves.into_iter().collect()
    }

    /// The fields of a struct argument, each as an array of one value.
    pub(crate) fn fields(&self, name: &str) -> Vec<ArrayRef> {
        let Arg::Audio(structs, row) = self.given(name) else { return Vec::new() };
        structs.as_struct().columns().iter().map(|field| field.slice(row, 1)).collect()
    }

    /// The format of a tensor, or the format that a reference would decode to. `None` if the
    /// recording's header is unreadable.
    pub(crate) fn format(&self, name: &str) -> Result<Option<Format>, Fault> {
        match self.audio(name)? {
            Some(audio) => self.context.recordings.format(&audio),
            None => Ok(Some(*self.tensor(name)?.format())),
        }
    }

    /// Builds the result of a call on `x`. Frames computed from padding still count as padding.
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
    pub(crate) fn waveform_result(&self, waveform: Waveform) -> Result<Value<'a>, Fault> {
        let format = Format::waveform(waveform.signal().frames(), waveform.channels, waveform.rate);
        self.result(format, waveform.samples)
    }

    /// A random generator seeded by the row key and the draw name. It restarts on every call.
    pub(crate) fn rng(&self) -> Result<Xoshiro256PlusPlus, Fault> {
        draw_seed(self.get("draw"), self.optional("row")).map(Xoshiro256PlusPlus::seed_from_u64)
    }
}

/// The seed of one draw for the row with this key.
pub(crate) fn draw_seed(name: &str, row_key: Option<u64>) -> Result<u64, Fault> {
    row_key.map(|key| xxh3_64_with_seed(name.as_bytes(), key)).ok_or_else(|| {
        Fault::invalid("a random draw is seeded by the row's `id`, and this row has none")
    })
}

impl<'a> Deref for Call<'a> {
    type Target = Args<'a>;

    fn deref(&self) -> &Args<'a> {
        &self.args
    }
}
