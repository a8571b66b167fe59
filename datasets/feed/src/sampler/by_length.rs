//! Batches of similar lengths under a budget of padded seconds.

use std::ops::Range;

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

#[derive(Debug)]
pub(crate) struct ByLength {
    pub(crate) seconds: Vec<f64>,
    pub(crate) budget: f64,
    pub(crate) max_rows: usize,
}

impl ByLength {
    /// Reorders `rows` and returns each batch's range. The ranges depend only on lengths: on those
    /// of `longest` if the rows differ by epoch, so that every epoch has the same number of
    /// batches. With `rng`, the rows within a bucket and the order of the batches are shuffled.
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
