//! Batches of similar lengths under a budget of padded seconds.

use std::ops::Range;

use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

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
pub(crate) struct ByLength {
    pub(crate) seconds: Vec<f64>,
    pub(crate) budget: f64,
    pub(crate) max_rows: usize,
}

impl ByLength {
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
