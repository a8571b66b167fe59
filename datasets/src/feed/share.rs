//! Which of an epoch's batches one rank takes.

use super::error::{Result, refuse};
use super::layout::Layout;
use super::options::from_torchrun;
use super::{FeedOptions, Tail};

/// A step of all ranks together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Cursor {
    pub(super) epoch: u64,
    /// Batches of the epoch that come before the step, over all ranks.
    pub(super) position: usize,
}

impl Cursor {
    pub(super) fn next_epoch(self) -> Self {
        Self { epoch: self.epoch.wrapping_add(1), position: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    rank: usize,
    world_size: usize,
    tail: Tail,
}

impl Share {
    pub(super) fn new(options: &FeedOptions) -> Result<Self> {
        let world_size = options
            .world_size
            .map_or_else(|| from_torchrun("WORLD_SIZE"), |size| Ok(Some(size)))?
            .unwrap_or(1);
        let rank = match options.rank {
            None if world_size == 1 => Some(0),
            None => from_torchrun("RANK")?,
            given => given,
        };
        let Some(rank) = rank else {
            return refuse(format!(
                "world_size is {world_size} and no rank is given; pass `rank`, or start under torchrun"
            ));
        };
        if rank >= world_size {
            return refuse(format!(
                "rank is {rank}, but must be below world_size, which is {world_size}"
            ));
        }
        let tail = options.tail.unwrap_or(if world_size == 1 { Tail::Keep } else { Tail::Repeat });
        Ok(Self { rank, world_size, tail })
    }

    /// Refuses an epoch of no steps, which a training loop would spin on.
    pub(super) fn check(&self, layout: &Layout) -> Result<()> {
        if self.tail == Tail::Drop && self.steps(layout, 0) == 0 {
            let (batches, ranks) = (layout.full_batches(), self.world_size);
            return refuse(format!(
                "tail='drop' leaves no step: there are {batches} full batches for {ranks} ranks; use smaller batches or another tail"
            ));
        }
        Ok(())
    }

    /// The steps that this rank has left from a position.
    pub(super) fn steps(&self, layout: &Layout, position: usize) -> usize {
        let left = layout.len().saturating_sub(position);
        match self.tail {
            Tail::Keep => left.saturating_sub(self.rank).div_ceil(self.world_size),
            Tail::Repeat => left.div_ceil(self.world_size),
            Tail::Drop => layout.full_batches().saturating_sub(position) / self.world_size,
        }
    }

    /// The batch that this rank takes at a position, unless its epoch is over.
    pub(super) fn batch(&self, layout: &Layout, position: usize) -> Option<usize> {
        (self.steps(layout, position) > 0).then(|| (position + self.rank) % layout.len())
    }

    pub(super) fn advance(&self, cursor: Cursor) -> Cursor {
        Cursor { position: cursor.position.saturating_add(self.world_size), ..cursor }
    }
}
