//! Draws an epoch's rows in proportion to their weights.

use std::mem;

use rand::Rng;
use rand::seq::SliceRandom;

#[derive(Debug)]
pub(crate) struct Weights {
    /// The rows of weight above zero, with how often each should come in an epoch.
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

    /// Systematic sampling: each row comes its expected number of times, rounded up or down, so
    /// rows are neither missed nor repeated by bad luck.
    pub(super) fn draw(&self, rng: &mut impl Rng) -> Vec<u32> {
        let mut expected = self.expected.clone();
        expected.shuffle(rng);
        let mut rows = Vec::with_capacity(self.epoch_size);
        let mut reached: f64 = rng.random();
        for &(row, count) in &expected {
            reached += count;
            rows.resize((reached as usize).min(self.epoch_size), row);
        }
        // Rounding in the sum can leave the last place empty.
        rows.resize(self.epoch_size, expected.last().map_or(0, |&(row, _)| row));
        rows
    }

    /// Draws by the pivotal method, longest row first. Each row comes as often as in [`Self::draw`],
    /// and so does every set of rows above some length: its expected number of times, rounded.
    ///
    /// The second list is the draw in which every such number is rounded up. No epoch has a longer
    /// row in any place, and its lengths are the same in all, so batches that fit it fit every epoch.
    pub(super) fn draw_by_length(
        &self,
        seconds: &[f64],
        rng: &mut impl Rng,
    ) -> (Vec<u32>, Vec<u32>) {
        // Whole numbers add up alike in any order.
        const ONE: u64 = 1 << 30;
        let total = self.epoch_size as u64 * ONE;
        let mut shares: Vec<_> = self
            .expected
            .iter()
            .map(|&(row, count)| (row, (count * ONE as f64).round() as u64))
            .collect();
        let sum: u64 = shares.iter().map(|(_, share)| share).sum();
        if let Some((_, largest)) = shares.iter_mut().max_by_key(|(_, share)| *share) {
            *largest = (*largest + total).saturating_sub(sum);
        }
        shares.shuffle(rng);
        shares.sort_by(|a, b| seconds[b.0 as usize].total_cmp(&seconds[a.0 as usize]));

        let (mut drawn, mut longest) = (Vec::new(), Vec::new());
        // The candidate is the one row so far that may yet come once more, with the chance `open`.
        let (mut reached, mut candidate) = (0, 0);
        for (row, share) in shares {
            let (open, own) = (reached % ONE, share % ONE);
            if open + own >= ONE {
                let candidate_wins = rng.random_range(0..2 * ONE - open - own) < ONE - own;
                drawn.push(if candidate_wins { mem::replace(&mut candidate, row) } else { row });
            } else if own > 0 && rng.random_range(0..open + own) < own {
                candidate = row;
            }
            reached += share;
            drawn.resize((reached / ONE) as usize, row);
            longest.resize(reached.div_ceil(ONE) as usize, row);
        }
        drawn.truncate(self.epoch_size);
        longest.truncate(self.epoch_size);
        (drawn, longest)
    }
}
