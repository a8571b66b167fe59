//! Draws an epoch's rows in proportion to their weights.

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::feed::error::{Result, refuse};
use crate::feed::maker::Maker;

#[derive(Debug)]
pub(super) struct Weights {
    /// The rows of weight above zero, with how often each should come in an epoch.
    expected: Vec<(u32, f64)>,
    epoch_size: usize,
}

impl Weights {
    pub(super) fn new(maker: &Maker, epoch_size: Option<usize>) -> Result<Self> {
        let weights: Vec<f64> = match &maker.selection.weights {
            None => vec![1.0; maker.rows()],
            Some(weights) => {
                let check = |(row, weight): (usize, Option<f64>)| match weight {
                    Some(weight @ 0.0..=1e200) => Ok(weight),
                    _ => Err(maker.blame(
                        row,
                        format!(
                            "its weight is {}; a weight must be a number, 0 or more",
                            super::shown(weight)
                        ),
                    )),
                };
                weights
                    .as_primitive::<Float64Type>()
                    .iter()
                    .enumerate()
                    .map(check)
                    .collect::<Result<_>>()?
            }
        };
        let (total, epoch_size): (f64, _) =
            (weights.iter().sum(), epoch_size.unwrap_or(maker.rows()));
        if total == 0.0 {
            return refuse(
                "every row has weight 0; if the weight divides whole numbers, write 1.0 / n",
            );
        }
        let expected = (0..).zip(weights).filter(|(_, weight)| *weight > 0.0);
        Ok(Self {
            expected: expected
                .map(|(row, weight)| (row, weight / total * epoch_size as f64))
                .collect(),
            epoch_size,
        })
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
}
