//! Batches of similar lengths under a budget of padded seconds.

use std::ops::Range;

use arrow::buffer::ScalarBuffer;
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

/// Rows down to this fraction of the longest go in one bucket, which costs about 2% in padding.
const BUCKET_RATIO: f64 = 0.96;

/// A looser fraction, used when a bucket would otherwise have too few rows for two batches.
const LOOSE_BUCKET_RATIO: f64 = 0.91;

/// A row may move to the next bucket if that bucket's longest is at least this fraction of it.
const BORDER_RATIO: f64 = 0.985;

/// A range of similar-length rows that are shuffled into full batches of one size.
struct Bucket {
    rows: Range<usize>,
    batch_size: usize,
}

impl Bucket {
    fn batches(&self) -> impl Iterator<Item = Range<usize>> {
        self.rows.clone().step_by(self.batch_size).map(|start| start..start + self.batch_size)
    }
}

#[derive(Debug)]
pub(crate) struct ByLength {
    /// The distinct lengths, in seconds.
    lengths: ScalarBuffer<f64>,
    /// The position of each row's length in `lengths`.
    of_rows: ScalarBuffer<u32>,
    /// The positions in `lengths`, longest first.
    order: Vec<u32>,
    pub(super) budget: f64,
    max_rows: usize,
}

impl ByLength {
    pub(crate) fn new(
        lengths: ScalarBuffer<f64>,
        of_rows: ScalarBuffer<u32>,
        budget: f64,
        max_rows: usize,
    ) -> Self {
        let mut order = Vec::from_iter(0..lengths.len() as u32);
        order.sort_unstable_by(|&a, &b| lengths[b as usize].total_cmp(&lengths[a as usize]));
        Self { lengths, of_rows, order, budget, max_rows }
    }

    /// Sorts rows longest first, and keeps the order of equally long ones. It counts, because
    /// comparing would look up each row's length dozens of times, all over memory.
    pub(super) fn sorted(&self, rows: &[u32]) -> Vec<u32> {
        let lengths = Vec::from_iter(rows.iter().map(|&row| self.of_rows[row as usize]));
        let mut next = vec![0_u32; self.lengths.len()];
        lengths.iter().for_each(|&length| next[length as usize] += 1);
        let mut start = 0;
        for &length in &self.order {
            start += std::mem::replace(&mut next[length as usize], start);
        }
        let mut sorted = vec![0; rows.len()];
        for (&row, length) in rows.iter().zip(lengths) {
            let place = &mut next[length as usize];
            sorted[*place as usize] = row;
            *place += 1;
        }
        sorted
    }

    /// Reorders `rows` and returns each batch's range. The ranges depend only on lengths: on those
    /// of `longest` if the rows differ by epoch, so that every epoch has the same number of
    /// batches. With `rng`, the rows within a bucket and the order of the batches are shuffled.
    pub(super) fn group(
        &self,
        rows: &mut Vec<u32>,
        longest: Option<Vec<u32>>,
        rng: Option<&mut impl Rng>,
    ) -> Vec<Range<usize>> {
        *rows = self.sorted(rows);
        let buckets = self.buckets(longest.as_deref().unwrap_or(rows));
        let mut batches: Vec<_> = buckets.iter().flat_map(Bucket::batches).collect();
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

    /// As [`Self::group`], but rows move no further than bucketing needs. Each bucket's rows keep
    /// their order, and a batch comes when one of its rows, chosen at random, would have come.
    pub(super) fn group_in_order(
        &self,
        rows: &mut [u32],
        longest: Option<&[u32]>,
        rng: &mut impl Rng,
    ) -> Vec<Range<usize>> {
        let keyed = rows.iter().zip(0_u32..).map(|(&row, turn)| (self.seconds(row), turn, row));
        let mut sorted = Vec::from_iter(keyed);
        sorted.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let write = |rows: &mut [u32], sorted: &[(f64, u32, u32)]| {
            rows.iter_mut().zip(sorted).for_each(|(row, own)| *row = own.2);
        };
        write(rows, &sorted);
        let buckets = self.buckets(longest.unwrap_or(rows));
        buckets.iter().for_each(|it| sorted[it.rows.clone()].sort_unstable_by_key(|own| own.1));
        write(rows, &sorted);
        let mut batches = Vec::from_iter(buckets.iter().flat_map(Bucket::batches));
        batches.sort_by_cached_key(|batch| sorted[rng.random_range(batch.clone())].1);
        batches
    }

    /// How much of a batch a row takes among rows of its own length.
    pub(super) fn fraction_of_batch(&self, row: u32) -> f64 {
        1.0 / (self.budget / self.seconds(row)).floor().clamp(1.0, self.max_rows as f64)
    }

    pub(super) fn seconds(&self, row: u32) -> f64 {
        self.lengths[self.of_rows[row as usize] as usize]
    }

    /// Splits rows, which must be sorted longest first, into buckets.
    fn buckets(&self, rows: &[u32]) -> Vec<Bucket> {
        let (mut buckets, mut start) = (Vec::new(), 0);
        while let rest @ [first, ..] = &rows[start..] {
            let longest = self.seconds(*first);
            let size = ((self.budget / longest) as usize).min(self.max_rows).min(rest.len());
            // The division may round up to a size that slightly exceeds the budget.
            let size = (size - usize::from(size as f64 * longest > self.budget)).max(1);
            let batches_within = |fraction: f64| {
                rest.partition_point(|&row| self.seconds(row) >= fraction * longest) / size
            };
            let end = start
                + size
                    * batches_within(BUCKET_RATIO)
                        .max(batches_within(LOOSE_BUCKET_RATIO).min(2))
                        .max(1);
            buckets.push(Bucket { rows: start..end, batch_size: size });
            start = end;
        }
        buckets
    }

    /// The rows around the boundary of two buckets that fit in either. Shuffling them keeps a
    /// bucket of one batch from holding the same rows in every epoch.
    fn border(&self, rows: &[u32], longer: &Bucket, shorter: &Bucket) -> Range<usize> {
        let cut = shorter.rows.start;
        let fits = |row: &&u32| {
            let seconds = self.seconds(**row);
            seconds * BORDER_RATIO <= self.seconds(rows[cut])
                && seconds * shorter.batch_size as f64 <= self.budget
        };
        let most = longer.rows.len().min(shorter.rows.len()) / 2;
        let reach = rows[cut - most..cut].iter().rev().take_while(fits).count();
        cut - reach..cut + reach
    }
}
