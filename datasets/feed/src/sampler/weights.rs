//! Draws an epoch's rows in proportion to their weights.

use std::mem;

use rand::Rng;
use rand::seq::SliceRandom;

#[derive(Debug)]
pub(crate) struct Weights {
    /// The rows with a positive weight, each with its expected number of occurrences in an epoch.
    expected: Vec<(u32, f64)>,
    epoch_size: usize,
}

impl Weights {
    /// At least one weight must be above zero.
    pub(crate) fn new(weights: Vec<f64>, epoch_size: Option<usize>) -> Self {
        let (total, epoch_size): (f64, _) =
            (weights.iter().sum(), epoch_size.unwrap_or(weights.len()));
        let drawn = (0..).zip(weights).filter(|(_, weight)| *weight > 0.0);
        let expected = drawn.map(|(row, weight)| (row, weight / total * epoch_size as f64));
        Self { expected: expected.collect(), epoch_size }
    }

    /// Systematic sampling: each row appears its expected number of times, rounded up or down, so
    /// sampling noise neither drops nor repeats rows.
    pub(super) fn draw(&self, rng: &mut impl Rng) -> Vec<u32> {
        let mut expected = self.expected.clone();
        expected.shuffle(rng);
        let mut rows = Vec::with_capacity(self.epoch_size);
        let mut reached: f64 = rng.random();
        for &(row, count) in &expected {
            reached += count;
            rows.resize((reached as usize).min(self.epoch_size), row);
        }
        // Rounding in the sum can leave the list one row short.
        rows.resize(self.epoch_size, expected.last().map_or(0, |&(row, _)| row));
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
        seconds: &[f64],
        rng: &mut impl Rng,
    ) -> (Vec<u32>, Vec<u32>) {
        // Use fixed point, so that sums do not depend on their order.
        const ONE: u64 = 1 << 30;
        let total = self.epoch_size as u64 * ONE;
        let mut counts: Vec<_> = self
            .expected
            .iter()
            .map(|&(row, count)| (row, (count * ONE as f64).round() as u64))
            .collect();
        let sum: u64 = counts.iter().map(|(_, count)| count).sum();
        if let Some((_, largest)) = counts.iter_mut().max_by_key(|(_, count)| *count) {
            *largest = (*largest + total).saturating_sub(sum);
        }
        counts.shuffle(rng);
        counts.sort_by(|a, b| seconds[b.0 as usize].total_cmp(&seconds[a.0 as usize]));

        let (mut drawn, mut longest) = (Vec::new(), Vec::new());
        // `candidate` is the only row so far that may appear once more, with probability `open`.
        let (mut reached, mut candidate) = (0, 0);
        for (row, count) in counts {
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
