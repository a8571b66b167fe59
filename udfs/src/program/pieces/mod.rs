//! Computes the value of a long recording a piece at a time, with the bits that it has when whole.
//!
//! This bounds memory, keeps the work in the processor's caches, and lets threads share a row. It
//! takes a chain of calls on `decode_audio` whose other arguments are literals, and which each have
//! a [`wavefeed_dsp::Stride`].

mod chain;
mod relay;

use std::sync::atomic::AtomicUsize;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use wavefeed_tensor::{AudioColumn, Format};

use super::{Output, Program};
use crate::audio::Span;
use crate::{Context, Result};
use chain::{Chain, Computed, calls_in};
use relay::relay;

/// A shorter sound gains nothing.
const LONG_SECONDS: f64 = 30.0;

/// From here on, bounded memory is worth work that may be done twice.
const HUGE_SECONDS: f64 = 1800.0;

/// One value on its way out of a [`Program`].
pub struct Pieces<'a> {
    context: &'a Context,
    /// None once the end has been given.
    sound: Option<Span<'a>>,
    is_counted: bool,
    chain: Chain<'a>,
    joined: Joined,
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
        let calls = calls_in(&own.definition)?;
        let &[input] = own.inputs.as_slice() else { return None };
        let audio = AudioColumn::new(inputs.column(input))?.get(row)?;
        let sound = self.context.recordings.open(audio).ok()?;

        let is_huge = sound.frames as f64 >= HUGE_SECONDS * f64::from(sound.rate());
        let is_apt = sound.suits_pieces() && (is_huge || !own.needs.contains(&true));
        let Some(chain) = is_apt.then(|| Chain::new(calls, &sound, is_huge)).flatten() else {
            self.context.recordings.keep(sound);
            return None;
        };
        // Outputs that share a decode count its seconds once.
        let counts_too = |(index, other): (usize, &Output)| {
            other.needs.iter().zip(&own.needs).any(|(theirs, ours)| *theirs && *ours)
                && (index < output || calls_in(&other.definition).is_none())
        };
        Some(Pieces {
            context: &self.context,
            sound: Some(sound),
            is_counted: !self.outputs.iter().enumerate().any(counts_too),
            chain,
            joined: Joined::default(),
        })
    }
}

impl Pieces<'_> {
    /// Computes the next piece.
    pub fn advance(&mut self) -> Result<Piece> {
        let Self { context, chain, joined, .. } = self;
        let Some(sound) = self.sound.as_mut().filter(|_| joined.pieces < chain.pieces) else {
            if let Some(sound) = self.sound.take().filter(|_| self.is_counted) {
                context.recordings.close(sound);
            }
            return Ok(joined.format.map_or(Piece::Void, Piece::End));
        };
        joined.add(chain.compute(chain.decode(joined.pieces, sound)?, context)?, chain)
    }

    /// Gives all the values to `take` in order, and returns what [`Self::advance`] would after them.
    /// It borrows threads from a count of `idle` ones as they appear there. They decode in turn.
    pub fn pour<E: Send>(
        mut self,
        idle: &AtomicUsize,
        mut take: impl FnMut(&[u8]) -> Result<(), E> + Send,
    ) -> Result<Result<Piece>, E> {
        if let Self { context, sound: Some(sound), chain, joined, .. } = &mut self {
            let decoded = (joined.pieces..chain.pieces).map(|piece| chain.decode(piece, sound));
            let compute = |decoded: Result<_>| chain.compute(decoded?, context);
            let join = |computed: Result<_>| match computed.and_then(|it| joined.add(it, chain)) {
                Ok(Piece::Values(values)) => take(&values).map_err(Stop::NotTaken),
                void_or_failed => Err(Stop::NoValues(void_or_failed)),
            };
            match relay(decoded, compute, join, idle) {
                Err(Stop::NotTaken(error)) => return Err(error),
                Err(Stop::NoValues(piece)) => return Ok(piece),
                Ok(()) => {}
            }
        }
        Ok(self.advance())
    }
}

/// Why values stopped coming before their end.
enum Stop<E> {
    NotTaken(E),
    NoValues(Result<Piece>),
}

/// The pieces that have been given.
#[derive(Default)]
struct Joined {
    pieces: usize,
    format: Option<Format>,
}

impl Joined {
    fn add(&mut self, piece: Computed, chain: &Chain<'_>) -> Result<Piece> {
        let done = self.format.map_or(0, |format| format.frames);
        // Pieces are placed before any is computed, so one that came out short would leave a gap.
        let follows_on = done == self.pieces * chain.piece_frames;
        let Some((format, values)) = piece.filter(|_| follows_on) else { return Ok(Piece::Void) };
        // The pieces to come are no shorter, so a value that is too large is refused at once.
        let frames = done + format.frames * (chain.pieces - self.pieces);
        Format { frames, ..format }.check_size().map_err(|fault| chain.outermost().fail(fault))?;
        self.format = Some(Format { frames: done + format.frames, ..format });
        self.pieces += 1;
        Ok(Piece::Values(values))
    }
}
