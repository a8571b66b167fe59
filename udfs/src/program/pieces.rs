//! Computes the value of a long recording a piece at a time, with the bits that it has when whole.
//!
//! This bounds memory, and keeps the work in the processor's caches. It takes a chain of calls on
//! `decode_audio` whose other arguments are literals, and which each have a [`Stride`].

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use datafusion::logical_expr::Expr;
use wavefeed_dsp::{AudioReader, Stride};

use super::{Output, Program};
use crate::audio::Span;
use crate::function::{Args, Locality, Value};
use crate::functions::DECODE_AUDIO;
use crate::{AudioColumn, Context, Encoding, Format, Result, Site, Tensor};

/// Decoded samples in a piece: two megabytes.
const PIECE_SAMPLES: usize = 1 << 19;

/// A piece is at least this many times what is computed twice at its ends.
const PIECE_TO_MARGIN: f64 = 32.0;

/// A shorter sound gains nothing.
const LONG_SECONDS: f64 = 30.0;

/// From here on, bounded memory is worth work that may be done twice.
const HUGE_SECONDS: f64 = 1800.0;

/// One value on its way out of a [`Program`].
pub struct Pieces<'a> {
    context: &'a Context,
    sound: Option<Span<'a>>,
    is_counted: bool,
    /// The innermost call first.
    calls: Vec<(Args<'a>, Stride)>,
    /// The frames in every piece but the last, which takes all the rest.
    piece_frames: usize,
    left: usize,
    /// The format of all that has been given.
    so_far: Option<Format>,
}

/// What comes next of a value.
#[derive(Debug)]
pub enum Piece {
    /// Encoded values that follow those before.
    Values(Buffer),
    /// There are no more, and together they have this format.
    End(Format),
    /// The value must be computed whole after all, and the pieces so far are void.
    Void,
}

impl Program {
    /// One row's value of an output, if it can be had in pieces and is better had so. The estimate
    /// of its seconds spares opening short sounds. Whatever keeps it from starting is left for
    /// [`Self::run`] to report.
    pub fn pieces<'a>(
        &'a self,
        inputs: &'a RecordBatch,
        row: usize,
        output: usize,
        estimated_seconds: f64,
    ) -> Option<Pieces<'a>> {
        let own = self.outputs.get(output).filter(|_| estimated_seconds >= LONG_SECONDS)?;
        let calls = chain(&own.definition)?;
        let &[input] = own.inputs.as_slice() else { return None };
        let audio = AudioColumn::new(inputs.column(input))?.get(row)?;
        let sound = self.context.recordings.open(audio).ok()?;

        let is_huge = sound.frames as f64 >= HUGE_SECONDS * f64::from(sound.rate());
        let is_apt = sound.suits_pieces() && (is_huge || !own.needs.contains(&true));
        let strides = is_apt.then(|| strides(&calls, sound.rate(), is_huge)).flatten();
        let Some(((piece_frames, left), strides)) =
            strides.and_then(|strides| Some((cut(&sound, &strides)?, strides)))
        else {
            self.context.recordings.keep(sound);
            return None;
        };
        // Outputs that share a decode count its seconds once.
        let counts_too = |(index, other): (usize, &Output)| {
            other.needs.iter().zip(&own.needs).any(|(theirs, ours)| *theirs && *ours)
                && (index < output || chain(&other.definition).is_none())
        };
        Some(Pieces {
            context: &self.context,
            sound: Some(sound),
            is_counted: !self.outputs.iter().enumerate().any(counts_too),
            calls: calls.into_iter().zip(strides).collect(),
            piece_frames,
            left,
            so_far: None,
        })
    }
}

impl Pieces<'_> {
    /// Computes the next piece.
    pub fn advance(&mut self) -> Result<Piece> {
        let done = self.so_far.map_or(0, |format| format.frames);
        let end = match self.left {
            0 => {
                if let Some(sound) = self.sound.take().filter(|_| self.is_counted) {
                    self.context.recordings.close(sound);
                }
                return Ok(self.so_far.map_or(Piece::Void, Piece::End));
            }
            1 => usize::MAX,
            _ => done + self.piece_frames,
        };
        let Some((format, values)) = self.compute(done..end)? else { return Ok(Piece::Void) };
        let so_far = Format { frames: done + format.frames, ..format };
        let outermost = self.calls.last().map_or(&DECODE_AUDIO, |(args, _)| args.function());
        // The pieces to come are no shorter, so a value that is too large is refused at once.
        let at_least = Format { frames: done + format.frames * self.left, ..format };
        at_least.check_size().map_err(|fault| outermost.fail(fault))?;
        (self.so_far, self.left) = (Some(so_far), self.left - 1);
        Ok(Piece::Values(values))
    }

    /// The format and the bytes of these frames, or of as many as there are.
    fn compute(&mut self, wanted: Range<usize>) -> Result<Option<(Format, Buffer)>> {
        let mut parts = vec![wanted];
        for (_, stride) in self.calls.iter().rev() {
            parts.insert(0, stride.input_for(&parts[0]));
        }
        let Some(sound) = &mut self.sound else { return Ok(None) };
        let decoded = sound.read(parts[0].start as u64..parts[0].end as u64);
        let decoded =
            decoded.and_then(Value::waveform).map_err(|fault| DECODE_AUDIO.fail(fault))?;

        let mut held = Held::new(decoded, parts[0].start);
        for ((args, stride), part) in self.calls.iter().zip(&parts) {
            let Some(x) = held.as_ref().and_then(|held| held.frames(part)) else { return Ok(None) };
            held = Held::new(args.run_on(&x, self.context)?, stride.first_output(part));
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

    fn bytes(&self, wanted: &Range<usize>) -> Option<(Format, Buffer)> {
        let format = *self.frames(wanted)?.format();
        let skipped = Format { frames: wanted.start - self.first, ..format };
        Some((format, self.sealed.slice_with_length(skipped.bytes(), format.bytes())))
    }
}

/// The calls that are made, one on another, on a decoded column.
fn chain(expr: &Expr) -> Option<Vec<Args<'_>>> {
    let site = Site::of(expr)?;
    if std::ptr::eq(site.function, &DECODE_AUDIO) {
        return matches!(site.arg("audio")?, Expr::Column(_)).then(Vec::new);
    }
    let mut calls = chain(site.arg("x")?)?;
    calls.push(site.literals_beside("x")?);
    Some(calls)
}

fn strides(calls: &[Args<'_>], rate: u32, may_waste_work: bool) -> Option<Vec<Stride>> {
    let mut rate = u64::from(rate);
    let stride = |args: &Args<'_>| {
        let stride = match args.locality(u32::try_from(rate).ok()?) {
            Locality::Local(stride) => stride,
            Locality::UnlessLoud if may_waste_work => Stride::STEPWISE,
            Locality::UnlessLoud | Locality::Global => return None,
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
