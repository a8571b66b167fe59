//! Lays an epoch out as one sequence of batches, from lengths, weights and groups alone.

mod by_group;
mod by_length;
mod random;
mod weights;

use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{Rng as _, SeedableRng};
use serde::{Deserialize, Serialize};

use self::by_group::Rounds;
use self::random::Generator;

pub(crate) use self::by_group::ByGroup;
pub(crate) use self::by_length::ByLength;
pub(crate) use self::random::mix;
pub(crate) use self::weights::Weights;

/// One appearance of a row in an epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Occurrence {
    pub(crate) row: u32,
    /// Distinguishes a row's occurrences in an epoch, so that each gets its own random draws.
    pub(crate) repeat: u32,
}

/// The version of the algorithm that lays out epochs. A saved position counts batches, so it is
/// valid only under the version that saved it, and the rest of its epoch uses that version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum LayoutVersion {
    /// A row's length is that of its inputs, weights ignore lengths, and groups have one round.
    #[default]
    #[serde(rename = "v1")]
    V1,
    #[serde(rename = "v2")]
    V2,
}

/// The batches of one epoch, for all ranks.
#[derive(Debug)]
pub(crate) struct EpochLayout {
    pub(crate) epoch: u64,
    pub(crate) version: LayoutVersion,
    /// A batch may be split at any multiple of this many rows.
    pub(crate) unit: usize,
    /// The limit on a batch's rows × longest row, in seconds.
    pub(crate) budget: Option<f64>,
    occurrences: Occurrences,
    batches: Vec<Range<usize>>,
    ends_short: bool,
}

#[derive(Debug)]
enum Occurrences {
    /// `repeats` is empty if the sampler gives no row twice.
    Listed {
        rows: Vec<u32>,
        repeats: Vec<u32>,
    },
    InRounds(Rounds),
}

impl EpochLayout {
    pub(crate) fn len(&self) -> usize {
        self.batches.len()
    }

    pub(crate) fn full_batches(&self) -> usize {
        self.len() - usize::from(self.ends_short)
    }

    pub(crate) fn rows_in(&self, batch: usize) -> usize {
        self.batches[batch].len()
    }

    pub(crate) fn batch(&self, index: usize) -> Vec<Occurrence> {
        match &self.occurrences {
            Occurrences::Listed { rows, repeats } => {
                let at = |at| Occurrence {
                    row: rows[at],
                    repeat: repeats.get(at).copied().unwrap_or(0),
                };
                self.batches[index].clone().map(at).collect()
            }
            Occurrences::InRounds(rounds) => rounds
                .batch(index)
                .into_iter()
                .map(|row| Occurrence { row, repeat: index as u32 })
                .collect(),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Batching {
    Size(usize),
    Length(ByLength),
    Group(ByGroup),
}

#[derive(Debug)]
pub(crate) struct Sampler {
    pub(crate) rows: usize,
    pub(crate) version: LayoutVersion,
    pub(crate) batching: Batching,
    pub(crate) weights: Option<Weights>,
    pub(crate) shuffle: bool,
    pub(crate) block_size: Option<usize>,
    pub(crate) seed: u64,
}

impl Sampler {
    pub(crate) fn layout(&self, epoch: u64) -> EpochLayout {
        let rng = &mut Generator::seed_from_u64(mix([
            self.seed,
            if self.shuffle { epoch } else { 0 },
            0,
        ]));
        let is_current = self.version == LayoutVersion::V2;
        let of_size = |rows: usize, size: usize| -> Vec<_> {
            (0..rows).step_by(size).map(|start| start..rows.min(start + size)).collect()
        };
        let (mut unit, mut budget, mut ends_short) = (1, None, false);
        let (occurrences, batches) = match &self.batching {
            Batching::Size(size) => {
                let rows = self.draw_rows(rng);
                ends_short = !rows.len().is_multiple_of(*size);
                let batches = of_size(rows.len(), *size);
                (self.list(rows), batches)
            }
            Batching::Group(groups) => {
                unit = groups.per_group;
                let occurrences = match is_current.then(|| Rounds::new(groups, rng)).flatten() {
                    Some(rounds) => Occurrences::InRounds(rounds),
                    None => self.list(groups.draw_rows(rng)),
                };
                (occurrences, of_size(groups.batches * groups.batch_size(), groups.batch_size()))
            }
            Batching::Length(lengths) => {
                // The slack is for rounding in a product of seconds.
                budget = is_current.then_some(lengths.budget * (1.0 + 1e-9));
                let (mut rows, longest) = match self.weights.as_ref().filter(|_| is_current) {
                    Some(weights) => {
                        let (mut rows, longest) = weights.draw_by_length(lengths, rng);
                        if !self.shuffle {
                            rows.sort_unstable();
                        }
                        (rows, Some(longest))
                    }
                    None => (self.draw_rows(rng), None),
                };
                let batches = lengths.group(&mut rows, longest, self.shuffle.then_some(rng));
                (self.list(rows), batches)
            }
        };
        EpochLayout { epoch, version: self.version, unit, budget, occurrences, batches, ends_short }
    }

    fn list(&self, rows: Vec<u32>) -> Occurrences {
        if self.weights.is_none() && !matches!(self.batching, Batching::Group(_)) {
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

    fn draw_rows(&self, rng: &mut Generator) -> Vec<u32> {
        let mut rows = self
            .weights
            .as_ref()
            .map_or_else(|| (0..self.rows as u32).collect(), |weights| weights.draw(rng));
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
