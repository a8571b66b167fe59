//! One epoch's batches.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::ExtentOrder;
use super::by_group::Rounds;

/// One appearance of a row in an epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Occurrence {
    pub(crate) row: u32,
    /// Distinguishes a row's occurrences in an epoch, so that each gets its own random draws.
    pub(crate) repeat: u32,
}

/// The version of the algorithm that lays out epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum LayoutVersion {
    /// A row's length is that of its inputs, weights ignore lengths, and groups have one round.
    #[default]
    #[serde(rename = "v1")]
    V1,
    #[serde(rename = "v2")]
    V2,
}

/// How epochs are laid out. A saved position counts batches, so it is valid only in the order that
/// saved it, and the rest of its epoch uses that order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Order {
    pub(crate) version: LayoutVersion,
    pub(crate) extents: Option<ExtentOrder>,
}

/// The batches of one epoch, for all ranks.
#[derive(Debug)]
pub(crate) struct EpochLayout {
    pub(crate) epoch: u64,
    pub(crate) order: Order,
    /// A batch may be split at any multiple of this many rows.
    pub(crate) unit: usize,
    /// The limit on a batch's rows × longest row, in seconds.
    pub(crate) budget: Option<f64>,
    pub(super) occurrences: Occurrences,
    pub(super) batches: Vec<Range<usize>>,
    /// Empty unless the batches are drawn from windows.
    pub(super) rounds: Vec<u32>,
    pub(super) ends_short: bool,
}

#[derive(Debug)]
pub(super) enum Occurrences {
    /// `repeats` is empty if the sampler gives no row twice.
    Listed {
        rows: Vec<u32>,
        repeats: Vec<u32>,
    },
    InRounds(Rounds),
}

impl EpochLayout {
    pub(crate) fn len(&self) -> usize {
        self.batches.len()
    }

    pub(crate) fn full_batches(&self) -> usize {
        self.len() - usize::from(self.ends_short)
    }

    pub(crate) fn rows_in(&self, batch: usize) -> usize {
        self.batches[batch].len()
    }

    /// The position of a batch's window in its lane.
    pub(crate) fn round_of(&self, batch: usize) -> Option<usize> {
        self.rounds.get(batch).map(|&round| round as usize)
    }

    pub(crate) fn batch(&self, index: usize) -> Vec<Occurrence> {
        match &self.occurrences {
            Occurrences::Listed { rows, repeats } => {
                let at = |at| Occurrence {
                    row: rows[at],
                    repeat: repeats.get(at).copied().unwrap_or(0),
                };
                self.batches[index].clone().map(at).collect()
            }
            Occurrences::InRounds(rounds) => rounds
                .batch(index)
                .into_iter()
                .map(|row| Occurrence { row, repeat: index as u32 })
                .collect(),
        }
    }
}
