//! Lays an epoch out as one sequence of batches, from lengths, weights and groups alone.

mod by_group;
mod by_length;
mod weights;

use std::borrow::Cow;
use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{Rng as _, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde::{Deserialize, Serialize};

use self::by_group::{ByGroup, Rounds};
use self::by_length::ByLength;
use self::weights::Weights;
use super::FeedOptions;
use super::error::{Result, refuse};
use super::maker::{Maker, mix};

/// One appearance of a row in an epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Visit {
    pub(super) row: u32,
    /// Tells the appearances of a row in an epoch apart, so that each draws afresh.
    pub(super) repeat: u32,
}

/// The rules by which epochs are laid out. A saved position counts batches, so it holds only under
/// the rules that it was saved under, and the rest of its epoch follows those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Rules {
    /// A row's length is that of its inputs, weights ignore lengths, and groups have one round.
    #[default]
    #[serde(rename = "v1")]
    First,
    #[serde(rename = "v2")]
    Second,
}

/// The batches of one epoch, for all ranks.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) epoch: u64,
    pub(super) rules: Rules,
    /// A batch may be cut at any multiple of this many rows.
    pub(super) unit: usize,
    /// The most seconds that a batch's rows × longest row may come to.
    pub(super) budget: Option<f64>,
    visits: Visits,
    batches: Vec<Range<usize>>,
    ends_short: bool,
}

#[derive(Debug)]
enum Visits {
    Listed(Vec<Visit>),
    InRounds(Rounds),
}

impl Layout {
    pub(super) fn len(&self) -> usize {
        self.batches.len()
    }

    pub(super) fn full_batches(&self) -> usize {
        self.len() - usize::from(self.ends_short)
    }

    pub(super) fn rows_in(&self, batch: usize) -> usize {
        self.batches[batch].len()
    }

    pub(super) fn batch(&self, index: usize) -> Cow<'_, [Visit]> {
        match &self.visits {
            Visits::Listed(visits) => visits[self.batches[index].clone()].into(),
            Visits::InRounds(rounds) => rounds.batch(index).into(),
        }
    }
}

#[derive(Debug)]
enum Batching {
    Size(usize),
    Length(ByLength),
    Group(ByGroup),
}

#[derive(Debug)]
pub(super) struct Sampler {
    rows: usize,
    rules: Rules,
    batching: Batching,
    weights: Option<Weights>,
    shuffle: bool,
    block_size: Option<usize>,
    seed: u64,
}

impl Sampler {
    pub(super) fn new(maker: &Maker, options: &FeedOptions, rules: Rules) -> Result<Self> {
        check(options)?;
        let resamples = options.group_by.is_none()
            && (options.weight.is_some() || options.epoch_size.is_some());
        let weights = resamples.then(|| Weights::new(maker, options.epoch_size)).transpose()?;
        let batching = match (options.batch_size, options.batch_seconds, &maker.selection.groups) {
            (Some(size), None, None) => Batching::Size(size),
            (Some(size), None, Some(groups)) => {
                Batching::Group(ByGroup::new(maker, groups, size, options)?)
            }
            (None, Some(budget), None) => {
                Batching::Length(ByLength::new(maker, budget, options, rules)?)
            }
            (None, Some(_), Some(_)) => {
                return refuse("group_by needs batch_size, not batch_seconds");
            }
            _ => return refuse("give either batch_size or batch_seconds"),
        };
        Ok(Self {
            rows: maker.rows(),
            rules,
            batching,
            weights,
            shuffle: options.shuffle,
            block_size: options.block_size,
            seed: options.seed,
        })
    }

    pub(super) fn layout(&self, epoch: u64) -> Layout {
        let rng =
            &mut Rng::seed_from_u64(mix([self.seed, if self.shuffle { epoch } else { 0 }, 0]));
        let is_current = self.rules == Rules::Second;
        let of_size = |rows: usize, size: usize| -> Vec<_> {
            (0..rows).step_by(size).map(|start| start..rows.min(start + size)).collect()
        };
        let (mut unit, mut budget, mut ends_short) = (1, None, false);
        let (visits, batches) = match &self.batching {
            Batching::Size(size) => {
                let rows = self.draw_rows(rng);
                ends_short = !rows.len().is_multiple_of(*size);
                (self.list(&rows), of_size(rows.len(), *size))
            }
            Batching::Group(groups) => {
                unit = groups.per_group;
                let visits = match is_current.then(|| Rounds::new(groups, rng)).flatten() {
                    Some(rounds) => Visits::InRounds(rounds),
                    None => self.list(&groups.deal(rng)),
                };
                (visits, of_size(groups.batches * groups.batch_size(), groups.batch_size()))
            }
            Batching::Length(lengths) => {
                // The slack is for rounding in a product of seconds.
                budget = is_current.then_some(lengths.budget * (1.0 + 1e-9));
                let (mut rows, longest) = match self.weights.as_ref().filter(|_| is_current) {
                    Some(weights) => {
                        let (mut rows, longest) = weights.draw_by_length(&lengths.seconds, rng);
                        if !self.shuffle {
                            rows.sort_unstable();
                        }
                        (rows, Some(longest))
                    }
                    None => (self.draw_rows(rng), None),
                };
                let batches = lengths.group(&mut rows, longest, self.shuffle.then_some(rng));
                (self.list(&rows), batches)
            }
        };
        Layout { epoch, rules: self.rules, unit, budget, visits, batches, ends_short }
    }

    fn list(&self, rows: &[u32]) -> Visits {
        let mut counts = vec![0; self.rows];
        let visit = |&row: &u32| {
            let count = &mut counts[row as usize];
            *count += 1;
            Visit { row, repeat: *count - 1 }
        };
        Visits::Listed(rows.iter().map(visit).collect())
    }

    fn draw_rows(&self, rng: &mut Rng) -> Vec<u32> {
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
        // The cuts move from epoch to epoch, so that a row has other neighbours.
        let (first, rest) = rows.split_at(rng.random_range(0..size).min(rows.len()));
        let mut blocks: Vec<_> = rest.chunks(size).chain([first]).collect();
        blocks.shuffle(rng);
        blocks.concat()
    }
}

/// Refuses options that would otherwise be ignored.
fn check(options: &FeedOptions) -> Result<()> {
    let counts = [
        ("batch_size", options.batch_size),
        ("max_batch_size", options.max_batch_size),
        ("block_size", options.block_size),
        ("epoch_size", options.epoch_size),
        ("per_group", options.per_group),
    ];
    if let Some((name, _)) = counts
        .iter()
        .find(|(_, count)| count.is_some_and(|count| !(1..=1_000_000_000).contains(&count)))
    {
        return refuse(format!("{name} must be from 1 to 1,000,000,000"));
    }
    if options.batch_seconds.is_none()
        && (options.length.is_some() || options.max_batch_size.is_some())
    {
        return refuse(
            "length and max_batch_size refine batch_seconds; give that in place of batch_size",
        );
    }
    let keeps_runs = options.shuffle && options.batch_size.is_some() && options.group_by.is_none();
    if options.block_size.is_some() && !keeps_runs {
        return refuse(
            "block_size needs batch_size and shuffle, and cannot be combined with group_by",
        );
    }
    if options.group_by.is_some() != options.per_group.is_some() {
        return refuse("give group_by and per_group together");
    }
    if options.group_by.is_some() && options.weight.is_some() {
        return refuse("weight and group_by cannot be combined");
    }
    Ok(())
}

fn shown(number: Option<f64>) -> String {
    number.map_or("null".into(), |number| number.to_string())
}
