//! Computes an output for a long recording in chunks, bit-identical to computing it all at once.
//!
//! Streaming bounds memory, keeps data in the CPU caches, and lets several threads work on one row.
//! It applies to a chain of calls on `decode_audio` in which every call has a
//! [`wavefeed_dsp::Stride`] and all other arguments are literals.

mod argument;
mod chain;
mod ordered_map;

use std::sync::atomic::AtomicUsize;

use arrow::array::RecordBatch;
use wavefeed_files::Outage;
use wavefeed_tensor::{AudioColumn, Encoding, Format};

use super::{Output, Program};
use crate::audio::Span;
use crate::{Context, Failure, Result};
pub(crate) use argument::with_chunks;
pub(crate) use chain::calls_on_audio;
use chain::{Chain, Computed, calls_in};
use ordered_map::ordered_map;

/// Shorter audio gains nothing from streaming.
const LONG_SECONDS: f64 = 30.0;

/// Audio this long is streamed to bound memory, even if some work may then be done twice.
const HUGE_SECONDS: f64 = 1800.0;

/// One row's value of one [`Program`] output, to be computed in chunks.
pub struct Streaming<'a> {
    context: &'a Context,
    span: Span<'a>,
    is_counted: bool,
    chain: Chain<'a>,
}

impl Program {
    /// Prepares to stream one row's value of an output, if that is possible and worthwhile.
    /// `estimated_seconds` avoids opening short files. An error during preparation gives `None`,
    /// and [`Self::run`] reports it later.
    pub fn streaming<'a>(
        &'a self,
        inputs: &'a RecordBatch,
        row: usize,
        output: usize,
        estimated_seconds: f64,
    ) -> Option<Streaming<'a>> {
        let own = self.outputs.get(output).filter(|_| estimated_seconds >= LONG_SECONDS)?;
        let calls = calls_in(&own.definition)?;
        let &[input] = own.inputs.as_slice() else { return None };
        let audio = AudioColumn::new(inputs.column(input))?.get(row)?;
        let span = self.context.recordings.open(audio).ok()?;

        let is_huge = span.frames as f64 >= HUGE_SECONDS * f64::from(span.rate());
        let should_stream = span.suits_streaming() && (is_huge || !own.needs.contains(&true));
        let Some(chain) = should_stream.then(|| Chain::new(calls, &span, is_huge)).flatten() else {
            self.context.recordings.keep(span);
            return None;
        };
        // If several outputs share a decode, only one of them counts the decoded seconds.
        let counts_too = |(index, other): (usize, &Output)| {
            other.needs.iter().zip(&own.needs).any(|(theirs, ours)| *theirs && *ours)
                && (index < output || calls_in(&other.definition).is_none())
        };
        Some(Streaming {
            context: &self.context,
            span,
            is_counted: !self.outputs.iter().enumerate().any(counts_too),
            chain,
        })
    }
}

impl Streaming<'_> {
    /// Passes the encoded values to `write` in order, with the format that all of them are expected
    /// to have, and returns the format that they had. `None` means that the caller must discard
    /// what was written and compute the value without streaming.
    ///
    /// `idle` counts the idle threads, which are borrowed as helpers when they become available.
    pub fn write_to<E: From<Outage> + Send>(
        self,
        idle: &AtomicUsize,
        mut write: impl FnMut(&Format, &[u8]) -> Result<(), E> + Send,
    ) -> Result<Option<Format>, Failure<E>> {
        let Self { context, mut span, is_counted, chain } = self;
        span.is_mixed_later = chain.mixes_down();
        let mut written = Written::default();
        let decoded = (0..chain.chunks).map(|chunk| chain.decode(chunk, &mut span));
        let compute = |decoded: Result<_>| chain.compute(decoded?, context);
        let join = |computed: Result<_>| match computed.and_then(|it| written.add(it, &chain)) {
            Ok(Some((format, values))) => {
                write(&Format { frames: chain.frames, ..format }, &values)
                    .map_err(|error| Some(Failure::Job(error)))
            }
            Ok(None) => Err(None),
            Err(error) => Err(Some(error.into())),
        };
        if let Err(failure) = ordered_map(decoded, compute, join, idle) {
            return failure.map_or(Ok(None), Err);
        }
        // FLAC states its length before its samples.
        if written
            .format
            .is_some_and(|it| it.encoding == Encoding::Flac && it.frames != chain.frames)
        {
            return Ok(None);
        }
        if is_counted {
            context.recordings.close(span);
        }
        Ok(written.format)
    }
}

/// The chunks written so far.
#[derive(Default)]
struct Written {
    chunks: usize,
    format: Option<Format>,
}

impl Written {
    fn add(&mut self, chunk: Computed, chain: &Chain<'_>) -> Result<Computed> {
        let done = self.format.map_or(0, |format| format.frames);
        // Chunk offsets are fixed in advance, so a short chunk would leave a gap.
        let is_contiguous = done == self.chunks * chain.chunk_frames;
        let Some((format, values)) = chunk.filter(|_| is_contiguous) else { return Ok(None) };
        // The remaining chunks are at least this long, so an oversized value can be refused early.
        let frames = done + format.frames * (chain.chunks - self.chunks);
        Format { frames, ..format }.check_size().map_err(|fault| chain.outermost().fail(fault))?;
        self.format = Some(Format { frames: done + format.frames, ..format });
        self.chunks += 1;
        Ok(Some((format, values)))
    }
}
