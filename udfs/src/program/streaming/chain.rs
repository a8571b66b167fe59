//! A chain of calls on a decoded recording, evaluated one chunk at a time.

use std::ops::Range;

use arrow::buffer::Buffer;
use datafusion::logical_expr::Expr;
use wavefeed_dsp::{AudioReader, Stride, Waveform};
use wavefeed_tensor::{Encoding, Format, Tensor};

use crate::audio::Span;
use crate::function::{Args, Definition, Locality, Value};
use crate::functions::DECODE_AUDIO;
use crate::{CallSite, Context, Result};

/// Decoded samples per chunk: 2 MiB.
const CHUNK_SAMPLES: usize = 1 << 19;

/// A chunk is at least this many times as long as its margins, which are computed twice.
const CHUNK_TO_MARGIN: f64 = 32.0;

pub(super) struct Chain<'a> {
    /// The innermost call first.
    calls: Vec<(Args<'a>, Stride)>,
    /// The output frames in each chunk except the last, which also takes the remainder.
    pub(super) chunk_frames: usize,
    pub(super) chunks: usize,
    /// The frames of the whole result, if it is a waveform. Features may have fewer.
    pub(super) frames: usize,
}

/// The decoded audio that one chunk needs.
pub(super) struct Decoded {
    waveform: Waveform,
    /// The input frame range of each call, followed by the chunk's output frame range.
    ranges: Vec<Range<usize>>,
}

/// A chunk's format and bytes, or `None` if the value turns out not to be streamable.
pub(super) type Computed = Option<(Format, Buffer)>;

impl<'a> Chain<'a> {
    /// Returns `None` if a call depends on all of the audio, or if the chunks would be too large.
    pub(super) fn new(calls: Vec<Args<'a>>, span: &Span<'_>, may_waste_work: bool) -> Option<Self> {
        let strides = strides(&calls, span.rate(), may_waste_work)?;
        let (chunk_frames, chunks) = plan_chunks(span, &strides)?;
        let decoded = Format::waveform(span.frames as usize, span.channels(), span.rate());
        let result = calls.iter().try_fold(decoded, |x, args| args.resize(x));
        let frames = result.map_or(0, |format| format.frames);
        Some(Self { calls: calls.into_iter().zip(strides).collect(), chunk_frames, chunks, frames })
    }

    pub(super) fn outermost(&self) -> &'static Definition {
        self.calls.last().map_or(&DECODE_AUDIO, |(args, _)| args.function())
    }

    pub(super) fn mixes_down(&self) -> bool {
        self.calls
            .iter()
            .map(|(args, _)| args.function().name)
            .find(|name| ["mono", "channel"].contains(name))
            == Some("mono")
    }

    pub(super) fn decode(&self, chunk: usize, span: &mut Span<'_>) -> Result<Decoded> {
        let first = chunk * self.chunk_frames;
        let end = if chunk + 1 < self.chunks { first + self.chunk_frames } else { usize::MAX };
        let wanted = first..end;
        let mut ranges = vec![wanted];
        for (_, stride) in self.calls.iter().rev() {
            ranges.insert(0, stride.input_for(&ranges[0]));
        }
        let waveform = span.read(ranges[0].start as u64..ranges[0].end as u64);
        Ok(Decoded { waveform: waveform.map_err(|fault| DECODE_AUDIO.fail(fault))?, ranges })
    }

    pub(super) fn compute(&self, decoded: Decoded, context: &Context) -> Result<Computed> {
        let Decoded { waveform, ranges } = decoded;
        let waveform = Value::waveform(waveform).map_err(|fault| DECODE_AUDIO.fail(fault))?;
        let mut result = ChunkResult::new(waveform, ranges[0].start);
        for ((args, stride), range) in self.calls.iter().zip(&ranges) {
            let Some(x) = result.as_ref().and_then(|result| result.frames(range)) else {
                return Ok(None);
            };
            result = ChunkResult::new(args.run_on(&x, context)?, stride.first_output(range));
        }
        Ok(result.and_then(|result| result.bytes(&ranges[self.calls.len()])))
    }
}

/// One call's result for one chunk, starting at frame `first` of the call's whole result.
struct ChunkResult {
    sealed: Buffer,
    first: usize,
}

impl ChunkResult {
    fn new(value: Value<'_>, first: usize) -> Option<Self> {
        if let Value::Sealed(sealed) = value { Some(Self { sealed, first }) } else { None }
    }

    /// Returns `None` if the `i16` range was fitted to this chunk, since other chunks would differ.
    fn frames(&self, wanted: &Range<usize>) -> Option<Tensor<'_>> {
        let tensor = Tensor::parse(&self.sealed).ok()?;
        let format = tensor.format();
        let frames = wanted.start - self.first..format.frames.min(wanted.end - self.first);
        let is_fitted = format.encoding.uncompressed() == Encoding::I16 && !format.is_pcm();
        (!frames.is_empty() && !is_fitted).then(|| tensor.slice(frames))
    }

    fn bytes(&self, wanted: &Range<usize>) -> Computed {
        let format = *self.frames(wanted)?.format();
        let skipped = Format { frames: wanted.start - self.first, ..format };
        Some((format, self.sealed.slice_with_length(skipped.bytes(), format.bytes())))
    }
}

/// The nested calls around `decode_audio(column)`, innermost first. `None` for other expressions.
pub(super) fn calls_in(expr: &Expr) -> Option<Vec<Args<'_>>> {
    let (audio, calls) = calls_on_audio(expr)?;
    matches!(audio, Expr::Column(_)).then_some(calls)
}

/// As [`calls_in`], for any argument of `decode_audio`, which is returned too.
pub(crate) fn calls_on_audio(expr: &Expr) -> Option<(&Expr, Vec<Args<'_>>)> {
    let site = CallSite::of(expr).filter(|site| !site.is_user())?;
    if std::ptr::eq(site.function, &DECODE_AUDIO) {
        return Some((site.arg("audio")?, Vec::new()));
    }
    let (audio, mut calls) = calls_on_audio(site.arg("x")?)?;
    calls.push(site.literals_except("x")?);
    Some((audio, calls))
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

/// The output frames per chunk, and the number of chunks. `None` if the decoder's buffer is too
/// small to keep a chunk for its overlap with the next.
fn plan_chunks(span: &Span<'_>, strides: &[Stride]) -> Option<(usize, usize)> {
    // Both are measured in frames of the recording.
    let (mut step, mut margins) = (1.0, 0.0);
    for stride in strides {
        margins += ((stride.margin + 1) * stride.input) as f64 * step;
        step *= stride.input as f64 / stride.output as f64;
    }
    let chunk = ((CHUNK_SAMPLES / span.channels()) as f64).max(CHUNK_TO_MARGIN * margins);
    let fits_buffer = 3.0 * chunk * span.channels() as f64 <= AudioReader::KEPT_SAMPLES as f64;
    fits_buffer.then(|| ((chunk / step) as usize, ((span.frames as f64 / chunk) as usize).max(1)))
}
