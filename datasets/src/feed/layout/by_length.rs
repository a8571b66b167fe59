//! Batches of similar lengths under a budget of padded seconds.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::feed::error::{Result, refuse};
use crate::feed::maker::Maker;

/// Rows down to this share of the longest are mixed freely, for about 2% of padding.
const ALIKE: f64 = 0.96;

/// Where too few rows are alike to fill two batches, this much is accepted so that they still mix.
const NEARLY_ALIKE: f64 = 0.91;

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
    pub(super) fn group(
        &self,
        rows: &mut [u32],
        mut rng: Option<&mut impl Rng>,
    ) -> Vec<Range<usize>> {
        let seconds = |row: &u32| self.seconds[*row as usize];
        rows.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        let mut batches = Vec::new();
        let mut start = 0;
        while let rest @ [first, ..] = &rows[start..] {
            let longest = seconds(first);
            let size = ((self.budget / longest) as usize).min(self.max_rows).min(rest.len());
            // Division may round up to a size whose product is a hair over.
            let size = (size - usize::from(size as f64 * longest > self.budget)).max(1);
            let batches_within =
                |share: f64| rest.partition_point(|row| seconds(row) >= share * longest) / size;
            let count = batches_within(ALIKE).max(batches_within(NEARLY_ALIKE).min(2)).max(1);
            if let Some(rng) = &mut rng {
                rows[start..start + count * size].shuffle(rng);
            }
            batches
                .extend((0..count).map(|batch| start + batch * size..start + (batch + 1) * size));
            start += count * size;
        }
        if let Some(rng) = rng {
            batches.shuffle(rng);
        }
        batches
    }
}
