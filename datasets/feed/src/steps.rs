//! Which of an epoch's batches one rank takes.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use crate::Tail;
use crate::error::{Result, refuse};
use crate::ranks::Ranks;
use crate::sampler::Layout;

/// How much of an epoch has been delivered, over all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Position {
    /// Whole batches.
    pub(crate) batches: usize,
    /// Rows of the next batch, if that has been cut.
    pub(crate) rows: usize,
}

/// A batch of the layout, or a part of one.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) batch: usize,
    pub(crate) rows: Range<usize>,
}

/// One rank's steps from a position to the end of an epoch.
#[derive(Debug)]
pub(crate) struct RankSteps {
    pub(crate) layout: Arc<Layout>,
    /// The batches of all ranks, step after step.
    parts: Vec<Part>,
    ranks: Ranks,
    tail: Tail,
}

impl RankSteps {
    pub(crate) fn new(
        layout: Arc<Layout>,
        from: Position,
        ranks: Ranks,
        tail: Option<Tail>,
    ) -> Self {
        let tail = tail.unwrap_or(Tail::Even);
        let rest = |batch| {
            let first = if batch == from.batches { from.rows } else { 0 };
            Part { batch, rows: first..layout.rows_in(batch) }
        };
        let mut parts: Vec<_> =
            (from.batches..layout.len()).map(rest).filter(|part| !part.rows.is_empty()).collect();
        if tail == Tail::Even {
            parts = cut_to_fill(parts, ranks.world_size, layout.unit);
        }
        Self { layout, parts, ranks, tail }
    }

    /// The same rank's share of the whole of another epoch.
    pub(crate) fn of(&self, layout: Arc<Layout>) -> Self {
        Self::new(layout, Position::default(), self.ranks, Some(self.tail))
    }

    /// Refuses a share that cannot have equal steps although its tail promises them.
    pub(crate) fn check_even(&self) -> Result<()> {
        let (batches, ranks) = (self.parts.len(), self.ranks.world_size);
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
        let (left, Ranks { rank, world_size }) = (self.parts.len(), self.ranks);
        match self.tail {
            Tail::Keep => left.saturating_sub(rank).div_ceil(world_size),
            Tail::Even | Tail::Repeat => left.div_ceil(world_size),
            Tail::Drop => {
                left.saturating_sub(self.layout.len() - self.layout.full_batches()) / world_size
            }
        }
    }

    /// What this rank takes in one of its steps.
    pub(crate) fn part(&self, step: usize) -> Part {
        let index = step * self.ranks.world_size + self.ranks.rank;
        self.parts.get(index).cloned().unwrap_or_else(|| {
            let batch = (index - self.parts.len()) % self.layout.len();
            Part { batch, rows: 0..self.layout.rows_in(batch) }
        })
    }

    /// Where all ranks stand after this many steps.
    pub(crate) fn position(&self, steps: usize) -> Position {
        match self.parts.get(steps.saturating_mul(self.ranks.world_size)) {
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

/// Cuts batches at multiples of `unit` rows until they fill a step on every rank, or none can be cut.
///
/// Each cut goes to the batch with the largest pieces among the last `world_size`, and to an earlier
/// batch only when those cannot be cut. By this rule the cuts that lie after a step are the same
/// whether they are planned from that step or from the start, which makes a resume exact.
fn cut_to_fill(parts: Vec<Part>, world_size: usize, unit: usize) -> Vec<Part> {
    let missing = (world_size - parts.len() % world_size) % world_size;
    if missing == 0 {
        return parts;
    }
    let units = |part: &Part| part.rows.len().div_ceil(unit);
    let priority = |index: usize, pieces: usize| {
        let largest = units(&parts[index]).div_ceil(pieces);
        (largest > 1).then_some((parts.len() - index <= world_size, largest, index))
    };
    let mut pieces = vec![1; parts.len()];
    let mut queue: BinaryHeap<_> =
        (0..parts.len()).filter_map(|index| priority(index, 1)).collect();
    for _ in 0..missing {
        let Some((.., index)) = queue.pop() else { break };
        pieces[index] += 1;
        queue.extend(priority(index, pieces[index]));
    }
    let mut cut = Vec::new();
    for (mut rest, pieces) in parts.into_iter().zip(pieces) {
        for left in (1..=pieces).rev() {
            let end = rest.rows.end.min(rest.rows.start + units(&rest).div_ceil(left) * unit);
            cut.push(Part { batch: rest.batch, rows: rest.rows.start..end });
            rest.rows.start = end;
        }
    }
    cut
}
