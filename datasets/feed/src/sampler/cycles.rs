//! The rows of a mix. Each dataset goes round one endless cycle, of which an epoch takes the next
//! stretch. So any epoch follows from its number alone.

use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::extents::{EXTENT_BYTES, WINDOW_EXTENTS};
use super::random::{Generator, mix};
use super::{ByLength, Pass, Placement};

/// Lengths down to this fraction of the longest count as one, in a bound over all epochs.
const CLASS_RATIO: f64 = 0.98;

/// An epoch takes at least this many extents of each dataset.
const EPOCH_EXTENTS: f64 = 8.0 * WINDOW_EXTENTS;

#[derive(Debug)]
pub(crate) struct Cycles {
    cycles: Vec<Cycle>,
    placement: Option<Arc<Placement>>,
}

#[derive(Debug)]
struct Cycle {
    /// The rows' positions in storage or, without a placement, in the query.
    positions: Vec<u32>,
    per_epoch: usize,
}

impl Cycles {
    /// `per_epoch` has the rows that an epoch takes of each dataset. With a placement, a cycle is
    /// made of extents, so that a stretch of it can be fetched in large reads.
    pub(crate) fn new(
        rows: usize,
        dataset_of: impl Fn(u32) -> usize,
        per_epoch: &[usize],
        seed: Option<u64>,
        placement: Option<Arc<Placement>>,
    ) -> Self {
        let cycle = |&per_epoch| Cycle { positions: Vec::new(), per_epoch };
        let mut all = Self { cycles: per_epoch.iter().map(cycle).collect(), placement };
        for position in 0..rows as u32 {
            let dataset = dataset_of(all.row_at(position));
            all.cycles[dataset].positions.push(position);
        }
        all.cycles.retain(|cycle| cycle.per_epoch > 0);
        let Some(seed) = seed else { return all };
        let rng = &mut Generator::seed_from_u64(mix([seed, 0, 1]));
        for Cycle { positions, per_epoch } in &mut all.cycles {
            let extent_rows = all.placement.as_ref().map_or(1.0, |placement| {
                let bytes = positions.iter().map(|&at| placement.weight(placement.row_at(at)));
                let mean = bytes.sum::<f64>() / positions.len() as f64;
                (EXTENT_BYTES / mean).min(*per_epoch as f64 / EPOCH_EXTENTS)
            });
            if extent_rows < 2.0 {
                positions.shuffle(rng);
            } else {
                let mut extents = Vec::from_iter(positions.chunks(extent_rows as usize));
                extents.shuffle(rng);
                *positions = extents.concat();
            }
        }
        all
    }

    /// An epoch's stretch of each cycle, cut wherever the cycle starts again.
    pub(super) fn passes(&self, epoch: u64) -> Vec<Pass> {
        let mut passes = Vec::new();
        for &Cycle { ref positions, per_epoch } in &self.cycles {
            let before = u128::from(epoch) * per_epoch as u128;
            let (mut start, mut taken) = ((before % positions.len() as u128) as usize, 0);
            while taken < per_epoch {
                let count = (per_epoch - taken).min(positions.len() - start);
                let mut rows = positions[start..start + count].to_vec();
                rows.sort_unstable();
                rows.iter_mut().for_each(|at| *at = self.row_at(*at));
                let [from, to] = [taken, taken + count].map(|rows| rows as f64 / per_epoch as f64);
                passes.push(Pass { rows, span: from..to });
                (start, taken) = (0, taken + count);
            }
        }
        passes
    }

    /// As many rows as an epoch has, longest first, such that no epoch has a longer row at any
    /// index of its own sorted rows. Batches that fit this list fit every epoch.
    pub(super) fn longest(&self, lengths: &ByLength) -> Vec<u32> {
        let mut longest = Vec::new();
        for Cycle { positions, per_epoch } in &self.cycles {
            let rows = Vec::from_iter(positions.iter().map(|&at| self.row_at(at)));
            (0..per_epoch / rows.len()).for_each(|_| longest.extend_from_slice(&rows));
            longest.extend(longest_of_any_stretch(&rows, per_epoch % rows.len(), lengths));
        }
        lengths.sorted(&longest)
    }

    fn row_at(&self, position: u32) -> u32 {
        self.placement.as_ref().map_or(position, |placement| placement.row_at(position))
    }
}

/// As [`Cycles::longest`], for every stretch of `count` rows of one cycle.
fn longest_of_any_stretch(cycle: &[u32], count: usize, lengths: &ByLength) -> Vec<u32> {
    if count == 0 {
        return Vec::new();
    }
    // Each class is known by its longest row, and the longest class comes first.
    let mut classes = lengths.sorted(cycle);
    classes.dedup_by(|row, top| lengths.seconds(*row) >= CLASS_RATIO * lengths.seconds(*top));
    let class_of = |&row: &u32| {
        classes.partition_point(|&top| lengths.seconds(top) >= lengths.seconds(row)) - 1
    };
    let cycle = Vec::from_iter(cycle.iter().map(|row| class_of(row) as u32));

    // For each class, the stretch's rows of that class or a longer one, and the most so far.
    let mut now = vec![0_u32; classes.len()];
    cycle[..count].iter().for_each(|&class| now[class as usize] += 1);
    (1..now.len()).for_each(|class| now[class] += now[class - 1]);
    let mut most = now.clone();
    for (&leaving, &entering) in cycle.iter().zip(cycle.iter().cycle().skip(count)) {
        let (leaving, entering) = (leaving as usize, entering as usize);
        (leaving..entering).for_each(|class| now[class] -= 1);
        for class in entering..leaving {
            now[class] += 1;
            most[class] = most[class].max(now[class]);
        }
    }
    let mut longest = Vec::with_capacity(count);
    classes.iter().zip(most).for_each(|(&top, rows)| longest.resize(rows as usize, top));
    longest
}
