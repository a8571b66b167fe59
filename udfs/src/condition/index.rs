//! The candidates in *buckets*, whose rows have one split and are equal where the condition says.

use std::ops::Range;

use datafusion::logical_expr::Operator;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Candidates;
use super::comparisons::{Comparisons, Wanted};

#[derive(Debug)]
pub(super) struct Index {
    /// In ascending order.
    entries: Vec<Entry>,
    /// The rows of `entries` for each ordered comparison, with each bucket sorted by its value.
    by_value: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    bucket: (u32, u64),
    id: u64,
    row: u32,
}

/// The rows that the index cannot rule out.
pub(super) enum Allowed<'a> {
    Bucket(&'a Index, Range<usize>),
    Runs(Vec<&'a [u32]>),
}

impl Index {
    pub(super) fn new(
        candidates: &Candidates,
        comparisons: &Comparisons,
        group: impl Fn(usize) -> u32,
    ) -> Self {
        let entry = |&row: &u32| {
            let bucket = (group(row as usize), comparisons.key(row as usize)?);
            Some(Entry { bucket, id: candidates.ids.value(row as usize), row })
        };
        let mut entries = Vec::from_iter(candidates.eligible.iter().filter_map(entry));
        entries.sort_unstable();
        let by_value = comparisons.ordered.iter().map(|compared| {
            let mut sorted = entries.clone();
            sorted.sort_by_key(|entry| (entry.bucket, compared.values.row(entry.row as usize)));
            sorted.into_iter().map(|entry| entry.row).collect()
        });
        Self { by_value: by_value.collect(), entries }
    }

    pub(super) fn bucket(&self, group: u32, key: u64) -> Range<usize> {
        self.entries.partition_point(|entry| entry.bucket < (group, key))
            ..self.entries.partition_point(|entry| entry.bucket <= (group, key))
    }

    /// A uniform draw from a bucket that is not empty, which seldom changes when a row is added.
    ///
    /// It halves the rows by one bit of their ids' hashes after another, and takes each half in
    /// proportion to its size. A new row shifts only the odds along its own path, and only a little.
    pub(super) fn draw_stably(&self, bucket: Range<usize>, seed: u64) -> u32 {
        let below = |count: usize, level: u8| {
            ((u128::from(xxh3_64_with_seed(&[level], seed)) * count as u128) >> 64) as usize
        };
        let mut entries = &self.entries[bucket];
        for bit in (0..64).rev() {
            if entries.len() == 1 {
                break;
            }
            let (zeros, ones) =
                entries.split_at(entries.partition_point(|it| it.id >> bit & 1 == 0));
            entries = if below(entries.len(), bit) < zeros.len() { zeros } else { ones };
        }
        entries[below(entries.len(), 64)].row
    }

    /// The rows of a bucket that pass the ordered comparison which the fewest pass.
    pub(super) fn narrow(
        &self,
        bucket: Range<usize>,
        comparisons: &Comparisons,
        wanted: &Wanted,
    ) -> Allowed<'_> {
        let each = self.by_value.iter().zip(&comparisons.ordered).zip(&wanted.limits);
        let narrowed = each.map(|((rows, compared), limits)| {
            let value = |row: &u32| compared.values.row(*row as usize);
            let mut runs = vec![&rows[bucket.clone()]];
            for (op, limit) in limits {
                // The positions in a run that fail the comparison.
                let failing = |run: &'_ [u32]| {
                    let less = run.partition_point(|row| value(row) < limit.row());
                    let at_most = run.partition_point(|row| value(row) <= limit.row());
                    match op {
                        Operator::Lt => (less, run.len()),
                        Operator::LtEq => (at_most, run.len()),
                        Operator::Gt => (0, at_most),
                        Operator::GtEq => (0, less),
                        _ => (less, at_most),
                    }
                };
                let around = runs.into_iter().flat_map(|run| {
                    let (first, end) = failing(run);
                    [&run[..first], &run[end..]]
                });
                runs = around.filter(|run| !run.is_empty()).collect();
            }
            Allowed::Runs(runs)
        });
        narrowed.min_by_key(Allowed::count).unwrap_or(Allowed::Bucket(self, bucket.clone()))
    }
}

impl Allowed<'_> {
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Bucket(_, bucket) => bucket.len(),
            Self::Runs(runs) => runs.iter().map(|run| run.len()).sum(),
        }
    }

    pub(super) fn nth(&self, mut position: usize) -> Option<u32> {
        match self {
            Self::Bucket(index, bucket) => Some(index.entries[bucket.clone()].get(position)?.row),
            Self::Runs(runs) => runs.iter().find_map(|run| {
                let found = run.get(position).copied();
                position = position.saturating_sub(run.len());
                found
            }),
        }
    }

    pub(super) fn all(&self) -> Vec<u32> {
        (0..self.count()).filter_map(|position| self.nth(position)).collect()
    }
}
