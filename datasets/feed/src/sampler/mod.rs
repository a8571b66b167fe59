//! Lays an epoch out as one sequence of batches, from rows' lengths, weights, groups and places.

mod by_group;
mod by_length;
mod cycles;
mod extents;
mod layout;
mod passes;
mod placement;
mod random;
mod weights;

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::OnceLock;

use rand::seq::SliceRandom;
use rand::{Rng as _, SeedableRng};

use self::by_group::Rounds;
use self::extents::{Laned, MIN_WINDOW_BATCHES};
use self::layout::Occurrences;
use self::passes::{Pass, evenly};
use self::random::Generator;

pub(crate) use self::by_group::ByGroup;
pub(crate) use self::by_length::ByLength;
pub(crate) use self::cycles::Cycles;
pub(crate) use self::extents::{ExtentOrder, Extents};
pub(crate) use self::layout::{EpochLayout, LayoutVersion, Occurrence, Order};
pub(crate) use self::placement::Placement;
pub(crate) use self::random::mix;
pub(crate) use self::weights::Weights;

/// How many batches a lane gets is found from this many trial epochs, or from fewer long ones.
const TRIALS: usize = 8;
const TRIAL_ROWS: usize = 1 << 21;

/// How often an epoch is dealt again if a lane needs more batches than it has.
const ATTEMPTS: usize = 6;

#[derive(Debug)]
pub(crate) enum Batching {
    Size(usize),
    Length(ByLength),
    Group(ByGroup),
}

/// Which rows an epoch has.
#[derive(Debug)]
pub(crate) enum Draw {
    EveryRow,
    Weighted(Weights),
    Cycles(Cycles),
}

#[derive(Debug)]
pub(crate) struct Sampler {
    pub(crate) rows: usize,
    pub(crate) version: LayoutVersion,
    pub(crate) batching: Batching,
    pub(crate) draw: Draw,
    pub(crate) shuffle: bool,
    pub(crate) block_size: Option<usize>,
    pub(crate) extents: Option<Extents>,
    pub(crate) seed: u64,
    /// The result of [`Cycles::longest`].
    pub(crate) longest: OnceLock<Vec<u32>>,
    /// The result of [`Self::batches_in_lanes`].
    pub(crate) laned_batches: OnceLock<Option<usize>>,
}

impl Sampler {
    pub(crate) fn order(&self) -> Order {
        Order { version: self.version, extents: self.extents.as_ref().map(|it| it.order.clone()) }
    }

    pub(crate) fn layout(&self, epoch: u64) -> EpochLayout {
        let rng = &mut self.generator(if self.shuffle { epoch } else { 0 }, 0);
        let is_current = self.version == LayoutVersion::V2;
        let (mut unit, mut budget, mut ends_short, mut in_rounds) = (1, None, false, None);
        let Laned { rows, batches, rounds } = match &self.batching {
            Batching::Size(size) => {
                let laned = match &self.extents {
                    Some(extents) => extents.of_size(self.passes(extents, epoch, rng), *size, rng),
                    None => {
                        let rows = self.draw_rows(epoch, rng);
                        Laned { batches: of_size(rows.len(), *size), rows, rounds: Vec::new() }
                    }
                };
                ends_short = !laned.rows.len().is_multiple_of(*size);
                laned
            }
            Batching::Group(groups) => {
                unit = groups.per_group;
                in_rounds = is_current.then(|| Rounds::new(groups, rng)).flatten();
                let rows = if in_rounds.is_some() { Vec::new() } else { groups.draw_rows(rng) };
                let batches = of_size(groups.batches * groups.batch_size(), groups.batch_size());
                Laned { rows, batches, rounds: Vec::new() }
            }
            Batching::Length(lengths) => {
                // The slack is for rounding in a product of seconds.
                budget = is_current.then_some(lengths.budget * (1.0 + 1e-9));
                self.by_length(lengths, epoch, rng)
            }
        };
        let occurrences = in_rounds.map_or_else(|| self.list(rows), Occurrences::InRounds);
        let order = self.order();
        EpochLayout { epoch, order, unit, budget, occurrences, batches, rounds, ends_short }
    }

    fn generator(&self, epoch: u64, purpose: u64) -> Generator {
        Generator::seed_from_u64(mix([self.seed, epoch, purpose]))
    }

    fn by_length(&self, lengths: &ByLength, epoch: u64, rng: &mut Generator) -> Laned {
        let in_lanes = self.extents.as_ref().and_then(|extents| {
            Some((
                extents,
                (*self.laned_batches.get_or_init(|| self.batches_in_lanes(extents, lengths)))?,
            ))
        });
        if let Some((extents, count)) = in_lanes {
            let attempt =
                |_| extents.by_length(self.passes(extents, epoch, rng), lengths, count, rng);
            if let Some(laned) = (0..ATTEMPTS).find_map(attempt) {
                return laned;
            }
        }
        let (rows, mut batches) = self.among_all_rows(lengths, epoch, rng);
        if let Some((_, count)) = in_lanes {
            let more = divided(batches.iter().map(|batch| (batch.clone(), ())).collect(), count);
            batches =
                more.map_or(batches, |more| more.into_iter().map(|(batch, ())| batch).collect());
        }
        Laned { rows, batches, rounds: Vec::new() }
    }

    /// Batches by length with no windows. Their number is the same in every epoch.
    fn among_all_rows(
        &self,
        lengths: &ByLength,
        epoch: u64,
        rng: &mut Generator,
    ) -> (Vec<u32>, Vec<Range<usize>>) {
        let (mut rows, longest) = match &self.draw {
            Draw::Cycles(cycles) => {
                let mut rows = self.draw_rows(epoch, rng);
                let longest = self.longest.get_or_init(|| cycles.longest(lengths));
                let batches = lengths.group_in_order(&mut rows, Some(longest), rng);
                return (rows, batches);
            }
            Draw::Weighted(weights) if self.version == LayoutVersion::V2 => {
                let (mut rows, longest) = weights.draw_by_length(lengths, rng);
                if !self.shuffle {
                    rows.sort_unstable();
                }
                (rows, Some(longest))
            }
            _ => (self.draw_rows(epoch, rng), None),
        };
        let batches = lengths.group(&mut rows, longest, self.shuffle.then_some(rng));
        (rows, batches)
    }

    /// The batches in every epoch that is laid out in lanes, or `None` if an epoch is too short
    /// for lanes. Windows differ in how many batches they need, so each lane gets as many as the
    /// neediest had in some trials, and splits batches to reach that number. It is never below that
    /// of [`Self::among_all_rows`], on which any epoch can therefore fall back.
    fn batches_in_lanes(&self, extents: &Extents, lengths: &ByLength) -> Option<usize> {
        let (rng, lanes) = (&mut self.generator(0, 2), extents.order.lanes);
        let (rows, least) = self.among_all_rows(lengths, 0, rng);
        let (rows, least) = (rows.len(), least.len());
        if least < MIN_WINDOW_BATCHES * lanes {
            return None;
        }
        let trial = |epoch| extents.lane_batches(self.passes(extents, epoch, rng), lengths, rng);
        let most = (0..(TRIAL_ROWS / rows).clamp(1, TRIALS) as u64).map(trial).max()?;
        Some((lanes * (most + most / 100)).clamp(least, rows))
    }

    fn passes(
        &self,
        Extents { placement, .. }: &Extents,
        epoch: u64,
        rng: &mut Generator,
    ) -> Vec<Pass> {
        match &self.draw {
            Draw::EveryRow => vec![Pass::whole(placement.rows().collect())],
            Draw::Weighted(weights) => Pass::layers(&weights.draw(rng), placement),
            Draw::Cycles(cycles) => cycles.passes(epoch),
        }
    }

    fn list(&self, rows: Vec<u32>) -> Occurrences {
        if matches!(self.draw, Draw::EveryRow) && !matches!(self.batching, Batching::Group(_)) {
            return Occurrences::Listed { rows, repeats: Vec::new() };
        }
        let mut counts = vec![0; self.rows];
        let repeat = |&row: &u32| {
            let count = &mut counts[row as usize];
            *count += 1;
            *count - 1
        };
        Occurrences::Listed { repeats: rows.iter().map(repeat).collect(), rows }
    }

    fn draw_rows(&self, epoch: u64, rng: &mut Generator) -> Vec<u32> {
        let mut rows = match &self.draw {
            Draw::EveryRow => (0..self.rows as u32).collect(),
            Draw::Weighted(weights) => weights.draw(rng),
            Draw::Cycles(cycles) => {
                let mut passes = cycles.passes(epoch);
                if self.shuffle {
                    passes.iter_mut().for_each(|pass| pass.rows.shuffle(rng));
                }
                return evenly(&passes);
            }
        };
        if self.shuffle && self.block_size.is_none() {
            rows.shuffle(rng);
            return rows;
        }
        rows.sort_unstable();
        let Some(size) = self.block_size else { return rows };
        // Shift the block boundaries in each epoch, so that a row's neighbours change.
        let (first, rest) = rows.split_at(rng.random_range(0..size).min(rows.len()));
        let mut blocks: Vec<_> = rest.chunks(size).chain([first]).collect();
        blocks.shuffle(rng);
        blocks.concat()
    }
}

fn of_size(rows: usize, size: usize) -> Vec<Range<usize>> {
    (0..rows).step_by(size).map(|start| start..rows.min(start + size)).collect()
}

/// Splits the batches with the most rows until there are `count`. Each part keeps its batch's tag.
/// Returns `None` if there are more batches already, or too few rows.
fn divided<T: Copy>(
    batches: Vec<(Range<usize>, T)>,
    count: usize,
) -> Option<Vec<(Range<usize>, T)>> {
    let mut parts = vec![1; batches.len()];
    let mut largest =
        BinaryHeap::from_iter(batches.iter().map(|(rows, _)| rows.len()).zip(0_usize..));
    for _ in 0..count.checked_sub(batches.len())? {
        let (_, index) = largest.pop().filter(|&(rows, _)| rows > 1)?;
        parts[index] += 1;
        largest.push((batches[index].0.len().div_ceil(parts[index]), index));
    }
    let cut = |((rows, tag), parts): ((Range<usize>, T), usize)| {
        let border = move |part| rows.start + rows.len() * part / parts;
        (0..parts).map(move |part| (border(part)..border(part + 1), tag))
    };
    Some(batches.into_iter().zip(parts).flat_map(cut).collect())
}
