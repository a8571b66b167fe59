//! The calls that make a value of a recording, run on one piece of it.

use std::ops::Range;

use arrow::buffer::Buffer;
use datafusion::logical_expr::Expr;
use wavefeed_dsp::{AudioReader, Stride, Waveform};
use wavefeed_tensor::{Encoding, Format, Tensor};

use crate::audio::Span;
use crate::function::{Args, Function, Locality, Value};
use crate::functions::DECODE_AUDIO;
use crate::{Context, Result, Site};

/// Decoded samples in a piece: two megabytes.
const PIECE_SAMPLES: usize = 1 << 19;

/// A piece is at least this many times what is computed twice at its ends.
const PIECE_TO_MARGIN: f64 = 32.0;

pub(super) struct Chain<'a> {
    /// The innermost call first.
    calls: Vec<(Args<'a>, Stride)>,
    /// The frames in every piece but the last, which takes all the rest.
    pub(super) piece_frames: usize,
    pub(super) pieces: usize,
}

/// The sound that one piece needs.
pub(super) struct Decoded {
    sound: Waveform,
    /// The frames that each call takes, and last those of the piece.
    parts: Vec<Range<usize>>,
}

/// The format and the bytes of a piece; none if the value cannot be had in pieces after all.
pub(super) type Computed = Option<(Format, Buffer)>;

impl<'a> Chain<'a> {
    /// None if a call depends on all of the sound.
    pub(super) fn new(
        calls: Vec<Args<'a>>,
        sound: &Span<'_>,
        may_waste_work: bool,
    ) -> Option<Self> {
        let strides = strides(&calls, sound.rate(), may_waste_work)?;
        let (piece_frames, pieces) = cut(sound, &strides)?;
        Some(Self { calls: calls.into_iter().zip(strides).collect(), piece_frames, pieces })
    }

    pub(super) fn outermost(&self) -> &'static Function {
        self.calls.last().map_or(&DECODE_AUDIO, |(args, _)| args.function())
    }

    pub(super) fn decode(&self, piece: usize, sound: &mut Span<'_>) -> Result<Decoded> {
        let first = piece * self.piece_frames;
        let end = if piece + 1 < self.pieces { first + self.piece_frames } else { usize::MAX };
        let wanted = first..end;
        let mut parts = vec![wanted];
        for (_, stride) in self.calls.iter().rev() {
            parts.insert(0, stride.input_for(&parts[0]));
        }
        let sound = sound.read(parts[0].start as u64..parts[0].end as u64);
        Ok(Decoded { sound: sound.map_err(|fault| DECODE_AUDIO.fail(fault))?, parts })
    }

    pub(super) fn compute(&self, decoded: Decoded, context: &Context) -> Result<Computed> {
        let Decoded { sound, parts } = decoded;
        let sound = Value::waveform(sound).map_err(|fault| DECODE_AUDIO.fail(fault))?;
        let mut held = Held::new(sound, parts[0].start);
        for ((args, stride), part) in self.calls.iter().zip(&parts) {
            let Some(x) = held.as_ref().and_then(|held| held.frames(part)) else { return Ok(None) };
            held = Held::new(args.run_on(&x, context)?, stride.first_output(part));
        }
        Ok(held.and_then(|held| held.bytes(&parts[self.calls.len()])))
    }
}

/// A stretch of one call's result.
struct Held {
    sealed: Buffer,
    first: usize,
}

impl Held {
    fn new(value: Value<'_>, first: usize) -> Option<Self> {
        if let Value::Sealed(sealed) = value { Some(Self { sealed, first }) } else { None }
    }

    /// None if the codes are fitted to this stretch alone.
    fn frames(&self, wanted: &Range<usize>) -> Option<Tensor<'_>> {
        let tensor = Tensor::parse(&self.sealed).ok()?;
        let format = tensor.format();
        let frames = wanted.start - self.first..format.frames.min(wanted.end - self.first);
        let is_fitted = format.encoding == Encoding::I16 && !format.is_pcm();
        (!frames.is_empty() && !is_fitted).then(|| tensor.slice(frames))
    }

    fn bytes(&self, wanted: &Range<usize>) -> Computed {
        let format = *self.frames(wanted)?.format();
        let skipped = Format { frames: wanted.start - self.first, ..format };
        Some((format, self.sealed.slice_with_length(skipped.bytes(), format.bytes())))
    }
}

/// The calls that are made, one on another, on a decoded column.
pub(super) fn calls_in(expr: &Expr) -> Option<Vec<Args<'_>>> {
    let site = Site::of(expr)?;
    if std::ptr::eq(site.function, &DECODE_AUDIO) {
        return matches!(site.arg("audio")?, Expr::Column(_)).then(Vec::new);
    }
    let mut calls = calls_in(site.arg("x")?)?;
    calls.push(site.literals_beside("x")?);
    Some(calls)
}

fn strides(calls: &[Args<'_>], rate: u32, may_waste_work: bool) -> Option<Vec<Stride>> {
    let mut rate = u64::from(rate);
    let stride = |args: &Args<'_>| {
        let stride = match args.locality(u32::try_from(rate).ok()?) {
            Locality::Local(stride) => stride,
            Locality::LocalUnlessClipping if may_waste_work => Stride::STEPWISE,
            Locality::LocalUnlessClipping | Locality::Global => return None,
        };
        rate = rate * stride.output as u64 / stride.input as u64;
        Some(stride)
    };
    calls.iter().map(stride).collect()
}

/// The frames of the result in a piece, and the number of pieces; none if a decoder could not keep
/// one piece for the overlap with the next.
fn cut(sound: &Span<'_>, strides: &[Stride]) -> Option<(usize, usize)> {
    // Both in frames of the recording.
    let (mut step, mut margins) = (1.0, 0.0);
    for stride in strides {
        margins += ((stride.margin + 1) * stride.input) as f64 * step;
        step *= stride.input as f64 / stride.output as f64;
    }
    let piece = ((PIECE_SAMPLES / sound.channels()) as f64).max(PIECE_TO_MARGIN * margins);
    let is_kept = 3.0 * piece * sound.channels() as f64 <= AudioReader::KEPT_SAMPLES as f64;
    is_kept.then(|| ((piece / step) as usize, ((sound.frames as f64 / piece) as usize).max(1)))
}
