//! Batches of similar lengths under a budget of padded seconds.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;
use wavefeed_udfs::TENSOR;

use super::Rules;
use crate::feed::error::{Result, refuse};
use crate::feed::maker::Maker;
use crate::feed::{FeedOptions, Selection};

/// Rows down to this share of the longest are mixed freely, for about 2% of padding.
const ALIKE: f64 = 0.96;

/// Where too few rows are alike to fill two batches, this much is accepted so that they still mix.
const NEARLY_ALIKE: f64 = 0.91;

/// A row may move to a batch whose longest is this share of its length.
const BORDER_ALIKE: f64 = 0.985;

/// A `length` this many seconds or less under a row's bound has only left out the rounding to whole
/// frames, and the bound takes its place.
const ROUNDING: f64 = 0.1;

/// Rows that are dealt at random into whole batches of one size.
struct Bucket {
    rows: Range<usize>,
    batch_size: usize,
}

#[derive(Debug)]
pub(super) struct ByLength {
    pub(super) seconds: Vec<f64>,
    pub(super) budget: f64,
    max_rows: usize,
}

impl ByLength {
    pub(super) fn new(
        maker: &Maker,
        budget: f64,
        options: &FeedOptions,
        rules: Rules,
    ) -> Result<Self> {
        if !(budget > 0.0 && budget.is_finite()) {
            return refuse(format!("batch_seconds is {budget}; it must be above 0"));
        }
        let check = |(row, length): (usize, Option<f64>)| {
            let cause = match length {
                Some(f64::INFINITY) if options.length.is_none() => {
                    "batch_seconds cannot tell how long the query's calls make it; give the most seconds that a row can have as `length`".into()
                }
                Some(seconds) if seconds > budget => format!(
                    "it can be {seconds} s long, over batch_seconds={budget}; raise that, crop long rows or leave them out with WHERE, or give a closer bound as `length`"
                ),
                Some(seconds @ 0.0..) => return Ok(seconds),
                _ => format!("its length is {}; `length` must give seconds", super::shown(length)),
            };
            Err(maker.blame(row, cause))
        };
        let lengths = lengths(maker, options, rules)?.into_iter();
        let seconds = lengths.enumerate().map(check).collect::<Result<_>>()?;
        Ok(Self { seconds, budget, max_rows: options.max_batch_size.unwrap_or(usize::MAX) })
    }

    /// Reorders `rows` and cuts them into batches. The cuts follow from lengths alone: those of
    /// `longest` if the rows differ by epoch, so that every epoch has as many batches. Who shares a
    /// batch, and the order of the batches, are random.
    pub(super) fn group(
        &self,
        rows: &mut [u32],
        longest: Option<Vec<u32>>,
        rng: Option<&mut impl Rng>,
    ) -> Vec<Range<usize>> {
        rows.sort_by(|a, b| self.seconds(*b).total_cmp(&self.seconds(*a)));
        let buckets = self.buckets(longest.as_deref().unwrap_or(rows));
        let cut = |bucket: &Bucket| {
            let size = bucket.batch_size;
            bucket.rows.clone().step_by(size).map(move |start| start..start + size)
        };
        let mut batches: Vec<_> = buckets.iter().flat_map(cut).collect();
        if let Some(rng) = rng {
            for (longer, shorter) in buckets.iter().tuple_windows() {
                let border = self.border(rows, longer, shorter);
                rows[border].shuffle(rng);
            }
            buckets.iter().for_each(|bucket| rows[bucket.rows.clone()].shuffle(rng));
            batches.shuffle(rng);
        }
        batches
    }

    fn seconds(&self, row: u32) -> f64 {
        self.seconds[row as usize]
    }

    /// Cuts rows that are sorted longest first.
    fn buckets(&self, rows: &[u32]) -> Vec<Bucket> {
        let (mut buckets, mut start) = (Vec::new(), 0);
        while let rest @ [first, ..] = &rows[start..] {
            let longest = self.seconds(*first);
            let size = ((self.budget / longest) as usize).min(self.max_rows).min(rest.len());
            // Division may round up to a size whose product is a hair over.
            let size = (size - usize::from(size as f64 * longest > self.budget)).max(1);
            let batches_within = |share: f64| {
                rest.partition_point(|&row| self.seconds(row) >= share * longest) / size
            };
            let end = start
                + size * batches_within(ALIKE).max(batches_within(NEARLY_ALIKE).min(2)).max(1);
            buckets.push(Bucket { rows: start..end, batch_size: size });
            start = end;
        }
        buckets
    }

    /// The rows around the cut between two buckets that may go to either side. Without them, a
    /// bucket of one batch would hold the same rows in every epoch.
    fn border(&self, rows: &[u32], longer: &Bucket, shorter: &Bucket) -> Range<usize> {
        let cut = shorter.rows.start;
        let fits = |row: &&u32| {
            let seconds = self.seconds(**row);
            seconds * BORDER_ALIKE <= self.seconds(rows[cut])
                && seconds * shorter.batch_size as f64 <= self.budget
        };
        let most = longer.rows.len().min(shorter.rows.len()) / 2;
        let reach = rows[cut - most..cut].iter().rev().take_while(fits).count();
        cut - reach..cut + reach
    }
}

/// The most seconds that each row has in a batch.
fn lengths(maker: &Maker, options: &FeedOptions, rules: Rules) -> Result<Vec<Option<f64>>> {
    let Selection { program, inputs, lengths, .. } = &maker.selection;
    let given = lengths.as_ref().filter(|_| options.length.is_some());
    let gives_sound = program.outputs().iter().any(|output| output.data_type == TENSOR);
    let bounds = (gives_sound && rules == Rules::Second).then(|| program.longest_outputs(inputs));
    match (given.map(|given| given.as_primitive::<Float64Type>()), bounds) {
        (Some(given), Some(bounds)) => {
            let round = |(given, bound): (Option<f64>, Option<f64>)| {
                let given = given?;
                Some(
                    bound
                        .filter(|bound| (given..=given + ROUNDING).contains(bound))
                        .unwrap_or(given),
                )
            };
            Ok(given.iter().zip(bounds).map(round).collect())
        }
        (Some(given), None) => Ok(given.iter().collect()),
        (None, Some(bounds)) => Ok(bounds),
        (None, None) => {
            let formats: Vec<_> = maker.input_formats().collect();
            if formats.is_empty() {
                return refuse(
                    "batch_seconds needs sound among the query's columns, or `length` to say each row's seconds",
                );
            }
            let longest_input = |row| {
                let formats = formats.iter().filter_map(|format| format(row));
                formats.map(|format| format.seconds()).reduce(f64::max)
            };
            Ok((0..maker.rows()).map(longest_input).collect())
        }
    }
}
