//! Which of an epoch's batches one rank takes.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use crate::Tail;
use crate::error::{Result, refuse};
use crate::ranks::Ranks;
use crate::sampler::EpochLayout;

/// How much of an epoch has been delivered, over all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Position {
    /// Whole batches.
    pub(crate) batches: usize,
    /// Rows of the next batch, if that batch has been split.
    pub(crate) rows: usize,
}

/// A range of rows in one batch of the layout: the whole batch, unless it was split.
#[derive(Clone, Debug)]
pub(crate) struct BatchSlice {
    pub(crate) batch: usize,
    pub(crate) rows: Range<usize>,
}

/// One rank's steps from a position to the end of an epoch.
#[derive(Debug)]
pub(crate) struct RankSteps {
    pub(crate) layout: Arc<EpochLayout>,
    /// The batches of all ranks, step after step.
    slices: Vec<BatchSlice>,
    ranks: Ranks,
    tail: Tail,
}

impl RankSteps {
    pub(crate) fn new(
        layout: Arc<EpochLayout>,
        from: Position,
        ranks: Ranks,
        tail: Option<Tail>,
    ) -> Self {
        let tail = tail.unwrap_or(Tail::Even);
        let rest = |batch| {
            let first = if batch == from.batches { from.rows } else { 0 };
            BatchSlice { batch, rows: first..layout.rows_in(batch) }
        };
        let mut slices: Vec<_> =
            (from.batches..layout.len()).map(rest).filter(|slice| !slice.rows.is_empty()).collect();
        if tail == Tail::Even {
            slices = split_to_fill(slices, ranks.world_size, layout.unit);
        }
        Self { layout, slices, ranks, tail }
    }

    /// The same rank's steps in the whole of another epoch.
    pub(crate) fn for_epoch(&self, layout: Arc<EpochLayout>) -> Self {
        Self::new(layout, Position::default(), self.ranks, Some(self.tail))
    }

    /// Fails if the tail is `even` but the ranks cannot take equal steps.
    pub(crate) fn check_even(&self) -> Result<()> {
        let (batches, ranks) = (self.slices.len(), self.ranks.world_size);
        if self.tail != Tail::Even || batches.is_multiple_of(ranks) {
            return Ok(());
        }
        let what = if self.layout.unit == 1 { "rows" } else { "groups" };
        let (which, remedy) = match self.position(0) == Position::default() {
            true => ("of an epoch", "use larger batches or fewer ranks"),
            false => ("left in the saved epoch", "finish the epoch on the ranks that began it"),
        };
        refuse(format!(
            "{ranks} ranks cannot take equal steps and every row once: the {batches} {what} {which} are too few for {} batches; \
             {remedy}, or give tail='keep' for unequal steps, 'repeat' to repeat rows or 'drop' to leave some out",
            batches.next_multiple_of(ranks)
        ))
    }

    /// Refuses an epoch of no steps, which a training loop would spin on.
    pub(crate) fn check_steps(&self) -> Result<()> {
        if self.tail == Tail::Drop && self.steps() == 0 {
            let (batches, ranks) = (self.layout.full_batches(), self.ranks.world_size);
            return refuse(format!(
                "tail='drop' leaves no step: there are {batches} full batches for {ranks} ranks; use smaller batches or another tail"
            ));
        }
        Ok(())
    }

    pub(crate) fn steps(&self) -> usize {
        let (left, Ranks { rank, world_size }) = (self.slices.len(), self.ranks);
        match self.tail {
            Tail::Keep => left.saturating_sub(rank).div_ceil(world_size),
            Tail::Even | Tail::Repeat => left.div_ceil(world_size),
            Tail::Drop => {
                left.saturating_sub(self.layout.len() - self.layout.full_batches()) / world_size
            }
        }
    }

    /// The rows that this rank takes at `step`.
    pub(crate) fn slice(&self, step: usize) -> BatchSlice {
        let index = step * self.ranks.world_size + self.ranks.rank;
        self.slices.get(index).cloned().unwrap_or_else(|| {
            let batch = (index - self.slices.len()) % self.layout.len();
            BatchSlice { batch, rows: 0..self.layout.rows_in(batch) }
        })
    }

    /// The position over all ranks after this many steps.
    pub(crate) fn position(&self, steps: usize) -> Position {
        match self.slices.get(steps.saturating_mul(self.ranks.world_size)) {
            Some(next) => Position { batches: next.batch, rows: next.rows.start },
            None => Position { batches: self.layout.len(), rows: 0 },
        }
    }
}

/// A step of one rank.
#[derive(Clone, Debug)]
pub(crate) struct Cursor {
    pub(crate) rank_steps: Arc<RankSteps>,
    pub(crate) step: usize,
}

impl Cursor {
    pub(crate) fn new(rank_steps: RankSteps) -> Self {
        Self { rank_steps: Arc::new(rank_steps), step: 0 }
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.rank_steps.layout.epoch
    }

    pub(crate) fn position(&self) -> Position {
        self.rank_steps.position(self.step)
    }

    pub(crate) fn steps_left(&self) -> usize {
        self.rank_steps.steps() - self.step
    }
}

/// Splits batches at multiples of `unit` rows until their number is a multiple of `world_size`, or
/// no batch can be split.
///
/// Each cut goes to the batch with the largest slices among the last `world_size`, and to an
/// earlier batch only when those cannot be split. The cuts after a step are therefore the same
/// whether they are planned from that step or from the start, which makes resuming exact.
fn split_to_fill(slices: Vec<BatchSlice>, world_size: usize, unit: usize) -> Vec<BatchSlice> {
    let missing = (world_size - slices.len() % world_size) % world_size;
    if missing == 0 {
        return slices;
    }
    let units = |slice: &BatchSlice| slice.rows.len().div_ceil(unit);
    let priority = |index: usize, count: usize| {
        let largest = units(&slices[index]).div_ceil(count);
        (largest > 1).then_some((slices.len() - index <= world_size, largest, index))
    };
    let mut slice_counts = vec![1; slices.len()];
    let mut queue: BinaryHeap<_> =
        (0..slices.len()).filter_map(|index| priority(index, 1)).collect();
    for _ in 0..missing {
        let Some((.., index)) = queue.pop() else { break };
        slice_counts[index] += 1;
        queue.extend(priority(index, slice_counts[index]));
    }
    let mut cut = Vec::new();
    for (mut rest, count) in slices.into_iter().zip(slice_counts) {
        for left in (1..=count).rev() {
            let end = rest.rows.end.min(rest.rows.start + units(&rest).div_ceil(left) * unit);
            cut.push(BatchSlice { batch: rest.batch, rows: rest.rows.start..end });
            rest.rows.start = end;
        }
    }
    cut
}
