//! Batches of similar lengths under a budget of padded seconds.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::feed::error::{Result, refuse};
use crate::feed::maker::Maker;

/// Rows down to this share of the longest are mixed freely, for about 2% of padding.
const ALIKE: f64 = 0.96;

/// Where too few rows are alike to fill two batches, this much is accepted so that they still mix.
const NEARLY_ALIKE: f64 = 0.91;

/// A row may move to a batch whose longest is this share of its length.
const BORDER_ALIKE: f64 = 0.985;

/// Rows that are dealt at random into whole batches of one size.
struct Bucket {
    rows: Range<usize>,
    batch_size: usize,
}

#[derive(Debug)]
pub(super) struct ByLength {
    seconds: Vec<f64>,
    budget: f64,
    max_rows: usize,
}

impl ByLength {
    pub(super) fn new(maker: &Maker, budget: f64, max_rows: Option<usize>) -> Result<Self> {
        if !(budget > 0.0 && budget.is_finite()) {
            return refuse(format!("batch_seconds is {budget}; it must be above 0"));
        }
        let formats: Vec<_> = maker.input_formats().collect();
        let given =
            maker.selection.lengths.as_ref().map(|lengths| lengths.as_primitive::<Float64Type>());
        if given.is_none() && formats.is_empty() {
            return refuse(
                "batch_seconds needs sound among the query's columns, or `length` to say each row's seconds",
            );
        }
        let longest_input = |row| {
            formats
                .iter()
                .filter_map(|format| format(row))
                .map(|format| format.seconds())
                .reduce(f64::max)
        };
        let lengths: Vec<_> = given.map_or_else(
            || (0..maker.rows()).map(longest_input).collect(),
            |given| given.iter().collect(),
        );

        let check = |(row, length): (usize, Option<f64>)| {
            match length {
            Some(seconds) if seconds > budget => Err(maker.blame(row, format!(
                "it is {seconds} s long, over batch_seconds={budget}; raise that, leave long rows out with WHERE, or say how long its crop is with `length`"
            ))),
            Some(seconds @ 0.0..) => Ok(seconds),
            _ => Err(maker.blame(row, format!("its length is {}; `length` must give seconds", super::shown(length)))),
        }
        };
        let seconds = lengths.into_iter().enumerate().map(check).collect::<Result<_>>()?;
        Ok(Self { seconds, budget, max_rows: max_rows.unwrap_or(usize::MAX) })
    }

    /// Reorders `rows` and cuts them into batches. The cuts follow from the lengths alone, so every
    /// epoch of the same rows has as many batches; chance decides who shares one, and their order.
    pub(super) fn group(&self, rows: &mut [u32], rng: Option<&mut impl Rng>) -> Vec<Range<usize>> {
        rows.sort_by(|a, b| self.seconds(*b).total_cmp(&self.seconds(*a)));
        let buckets = self.buckets(rows);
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
