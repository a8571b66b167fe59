//! Computes the value of a long recording a piece at a time, with the bits that it has when whole.
//!
//! This bounds memory, keeps the work in the processor's caches, and lets threads share a row. It
//! takes a chain of calls on `decode_audio` whose other arguments are literals, and which each have
//! a [`wavefeed_dsp::Stride`].

mod chain;
mod ordered_map;

use std::sync::atomic::AtomicUsize;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use wavefeed_files::Outage;
use wavefeed_tensor::{AudioColumn, Format};

use super::{Output, Program};
use crate::audio::Span;
use crate::{Context, Failure, Result};
use chain::{Chain, Computed, calls_in};
use ordered_map::ordered_map;

/// A shorter sound gains nothing.
const LONG_SECONDS: f64 = 30.0;

/// From here on, bounded memory is worth work that may be done twice.
const HUGE_SECONDS: f64 = 1800.0;

/// One value on its way out of a [`Program`].
pub struct Streaming<'a> {
    context: &'a Context,
    sound: Span<'a>,
    is_counted: bool,
    chain: Chain<'a>,
}

impl Program {
    /// One row's value of an output, if it can be had in pieces and is better had so. The estimate
    /// of its seconds spares opening short sounds. Whatever keeps it from starting is left for
    /// [`Self::run`] to report.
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
        let sound = self.context.recordings.open(audio).ok()?;

        let is_huge = sound.frames as f64 >= HUGE_SECONDS * f64::from(sound.rate());
        let is_apt = sound.suits_streaming() && (is_huge || !own.needs.contains(&true));
        let Some(chain) = is_apt.then(|| Chain::new(calls, &sound, is_huge)).flatten() else {
            self.context.recordings.keep(sound);
            return None;
        };
        // Outputs that share a decode count its seconds once.
        let counts_too = |(index, other): (usize, &Output)| {
            other.needs.iter().zip(&own.needs).any(|(theirs, ours)| *theirs && *ours)
                && (index < output || calls_in(&other.definition).is_none())
        };
        Some(Streaming {
            context: &self.context,
            sound,
            is_counted: !self.outputs.iter().enumerate().any(counts_too),
            chain,
        })
    }
}

impl Streaming<'_> {
    /// Gives the encoded values to `write` in order, and returns their format. None means that the
    /// value must be computed whole after all, and that what was written is useless.
    ///
    /// Threads are borrowed from the count of `idle` ones as they appear there.
    pub fn write_to<E: From<Outage> + Send>(
        self,
        idle: &AtomicUsize,
        mut write: impl FnMut(&[u8]) -> Result<(), E> + Send,
    ) -> Result<Option<Format>, Failure<E>> {
        let Self { context, mut sound, is_counted, chain } = self;
        let mut joined = Joined::default();
        let decoded = (0..chain.pieces).map(|piece| chain.decode(piece, &mut sound));
        let compute = |decoded: Result<_>| chain.compute(decoded?, context);
        let join = |computed: Result<_>| match computed.and_then(|it| joined.add(it, &chain)) {
            Ok(Some(values)) => write(&values).map_err(|error| Some(Failure::Job(error))),
            Ok(None) => Err(None),
            Err(error) => Err(Some(error.into())),
        };
        if let Err(failure) = ordered_map(decoded, compute, join, idle) {
            return failure.map_or(Ok(None), Err);
        }
        if is_counted {
            context.recordings.close(sound);
        }
        Ok(joined.format)
    }
}

/// The pieces that have been given.
#[derive(Default)]
struct Joined {
    pieces: usize,
    format: Option<Format>,
}

impl Joined {
    fn add(&mut self, piece: Computed, chain: &Chain<'_>) -> Result<Option<Buffer>> {
        let done = self.format.map_or(0, |format| format.frames);
        // Pieces are placed before any is computed, so one that came out short would leave a gap.
        let follows_on = done == self.pieces * chain.piece_frames;
        let Some((format, values)) = piece.filter(|_| follows_on) else { return Ok(None) };
        // The pieces to come are no shorter, so a value that is too large is refused at once.
        let frames = done + format.frames * (chain.pieces - self.pieces);
        Format { frames, ..format }.check_size().map_err(|fault| chain.outermost().fail(fault))?;
        self.format = Some(Format { frames: done + format.frames, ..format });
        self.pieces += 1;
        Ok(Some(values))
    }
}
