//! Draws an epoch's rows in proportion to their weights.

use std::mem;

use arrow::buffer::ScalarBuffer;
use rand::Rng;
use rand::seq::SliceRandom;

use super::ByLength;

#[derive(Debug)]
pub(crate) struct Weights {
    /// Each row's weight, unless all have the weight 1.
    weights: Option<ScalarBuffer<f64>>,
    rows: usize,
    total: f64,
    epoch_size: usize,
}

impl Weights {
    /// At least one weight must be above zero.
    pub(crate) fn new(
        weights: Option<ScalarBuffer<f64>>,
        rows: usize,
        epoch_size: Option<usize>,
    ) -> Self {
        let total = weights.as_ref().map_or(rows as f64, |weights| weights.iter().sum());
        Self { weights, rows, total, epoch_size: epoch_size.unwrap_or(rows) }
    }

    fn weight(&self, row: u32) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row as usize])
    }

    /// A row's expected number of occurrences in an epoch.
    fn expected(&self, row: u32) -> f64 {
        self.weight(row) / self.total * self.epoch_size as f64
    }

    /// The rows that can be drawn.
    fn candidates(&self) -> Vec<u32> {
        let mut rows = Vec::from_iter(0..self.rows as u32);
        rows.retain(|&row| self.weight(row) > 0.0);
        rows
    }

    /// Systematic sampling: each row appears its expected number of times, rounded up or down, so
    /// sampling noise neither drops nor repeats rows.
    pub(super) fn draw(&self, rng: &mut impl Rng) -> Vec<u32> {
        let mut candidates = self.candidates();
        candidates.shuffle(rng);
        let mut rows = Vec::with_capacity(self.epoch_size);
        let mut reached: f64 = rng.random();
        for &row in &candidates {
            reached += self.expected(row);
            rows.resize((reached as usize).min(self.epoch_size), row);
        }
        // Rounding in the sum can leave the list one row short.
        rows.resize(self.epoch_size, candidates.last().copied().unwrap_or(0));
        rows
    }

    /// Draws by the pivotal method, longest row first. As in [`Self::draw`], each row appears its
    /// expected number of times, rounded. So does the set of rows above any given length.
    ///
    /// The second list is the draw with every such count rounded up. Its lengths are the same in
    /// every epoch, and no draw has a longer row at any sorted index, so batches that fit this list
    /// fit every epoch.
    pub(super) fn draw_by_length(
        &self,
        lengths: &ByLength,
        rng: &mut impl Rng,
    ) -> (Vec<u32>, Vec<u32>) {
        // Use fixed point, so that sums do not depend on their order.
        const ONE: u64 = 1 << 30;
        let total = self.epoch_size as u64 * ONE;
        let rounded = |row| (self.expected(row) * ONE as f64).round() as u64;
        let mut rows = self.candidates();
        let sum: u64 = rows.iter().map(|&row| rounded(row)).sum();
        // The largest count makes up for the rounding of all.
        let largest = rows.iter().copied().max_by_key(|&row| rounded(row));
        let count_of = |row| match Some(row) == largest {
            true => (rounded(row) + total).saturating_sub(sum),
            false => rounded(row),
        };
        rows.shuffle(rng);
        rows = lengths.sorted(&rows);

        let (mut drawn, mut longest) = (Vec::new(), Vec::new());
        // `candidate` is the only row so far that may appear once more, with probability `open`.
        let (mut reached, mut candidate) = (0, 0);
        for row in rows {
            let count = count_of(row);
            let (open, own) = (reached % ONE, count % ONE);
            if open + own >= ONE {
                let candidate_wins = rng.random_range(0..2 * ONE - open - own) < ONE - own;
                drawn.push(if candidate_wins { mem::replace(&mut candidate, row) } else { row });
            } else if own > 0 && rng.random_range(0..open + own) < own {
                candidate = row;
            }
            reached += count;
            drawn.resize((reached / ONE) as usize, row);
            longest.resize(reached.div_ceil(ONE) as usize, row);
        }
        drawn.truncate(self.epoch_size);
        longest.truncate(self.epoch_size);
        (drawn, longest)
    }
}
