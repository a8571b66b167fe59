//! The order of an epoch for large reads.
//!
//! Rows that lie together in their packs form an extent. Extents are dealt to lanes, and each lane
//! is cut into windows, within which rows are shuffled and batched. The epoch takes a batch from
//! each lane in turn, so if the ranks divide the lanes, no two of them read the same extent.

use std::ops::Range;
use std::sync::Arc;

use rand::Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::passes::{Pass, in_turn};
use super::random::Generator;
use super::{ByLength, Placement, divided};

pub(super) const EXTENT_BYTES: f64 = (4 << 20) as f64;

/// Extents shrink until a window holds this many, or its rows would be too much alike.
pub(super) const WINDOW_EXTENTS: f64 = 32.0;

/// With fewer batches in a window, its rows would be too few to find similar lengths.
pub(super) const MIN_WINDOW_BATCHES: usize = 8;

/// What decides the order, besides the feed's other options. A saved state carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExtentOrder {
    pub(crate) lanes: usize,
    pub(crate) window_bytes: u64,
    /// The [`Placement::digest`].
    pub(crate) placement: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Extents {
    pub(crate) order: ExtentOrder,
    pub(crate) placement: Arc<Placement>,
}

/// The batches of all lanes, in turn.
#[derive(Debug, Default)]
pub(super) struct Laned {
    pub(super) rows: Vec<u32>,
    pub(super) batches: Vec<Range<usize>>,
    /// For each batch, the position of its window in its lane.
    pub(super) rounds: Vec<u32>,
}

/// An epoch's rows, lane after lane and extent after extent.
struct Dealt {
    rows: Vec<u32>,
    /// The end of each extent in `rows`, and the span of its pass.
    extents: Vec<(usize, Range<f64>)>,
    /// The windows in each lane.
    rounds: usize,
}

/// A lane's batches, each with its round.
type Lane = Vec<(Range<usize>, u32)>;

impl Extents {
    /// Batches of `size` rows. Only the last may have fewer.
    pub(super) fn of_size(&self, passes: Vec<Pass>, size: usize, rng: &mut Generator) -> Laned {
        let (lanes, total) = (self.order.lanes, rows_of(&passes).count());
        let count = total.div_ceil(size);
        let mut dealt = self.deal(passes, count, rng);
        let mut start = 0;
        let lane = |lane: usize| {
            let batches = Vec::from_iter((lane..count).step_by(lanes));
            let mut own = Lane::new();
            for (window, round) in
                batches.chunks(batches.len().div_ceil(dealt.rounds).max(1)).zip(0..)
            {
                let first = start;
                for batch in window {
                    let rows = size.min(total - batch * size);
                    own.push((start..start + rows, round));
                    start += rows;
                }
                dealt.shuffle(first..start, round, rng);
            }
            own
        };
        let lanes = Vec::from_iter((0..lanes).map(lane));
        Laned::of(dealt.rows, lanes)
    }

    /// The most batches that a lane needs under `batch_seconds`, for one draw.
    pub(super) fn lane_batches(
        &self,
        passes: Vec<Pass>,
        lengths: &ByLength,
        rng: &mut Generator,
    ) -> usize {
        self.bucket(passes, lengths, rng).1.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Exactly `count` batches of similar lengths, or `None` if this draw cannot make that many.
    pub(super) fn by_length(
        &self,
        passes: Vec<Pass>,
        lengths: &ByLength,
        count: usize,
        rng: &mut Generator,
    ) -> Option<Laned> {
        let (rows, lanes) = self.bucket(passes, lengths, rng);
        let fill = |(number, lane)| divided(lane, (number..count).step_by(self.order.lanes).len());
        Some(Laned::of(rows, lanes.into_iter().enumerate().map(fill).collect::<Option<_>>()?))
    }

    /// Cuts the rows into windows that need about equally many batches, and batches each.
    fn bucket(
        &self,
        passes: Vec<Pass>,
        lengths: &ByLength,
        rng: &mut Generator,
    ) -> (Vec<u32>, Vec<Lane>) {
        let all: f64 = rows_of(&passes).map(|row| lengths.fraction_of_batch(row)).sum();
        let mut dealt = self.deal(passes, all as usize / MIN_WINDOW_BATCHES, rng);
        let (windows, total) = (self.order.lanes * dealt.rounds, dealt.rows.len());
        let (mut lanes, mut end, mut reached) = (vec![Lane::new(); self.order.lanes], 0, 0.0);
        for window in 0..windows {
            let (start, goal) = (end, all * (window + 1) as f64 / windows as f64);
            while end < total && (reached < goal || window + 1 == windows) {
                reached += lengths.fraction_of_batch(dealt.rows[end]);
                end += 1;
            }
            let round = (window % dealt.rounds) as u32;
            dealt.shuffle(start..end, round, rng);
            let batches = lengths.group_in_order(&mut dealt.rows[start..end], None, rng);
            let placed = batches.into_iter().map(|it| (start + it.start..start + it.end, round));
            lanes[window / dealt.rounds].extend(placed);
        }
        (dealt.rows, lanes)
    }

    /// Neighbouring extents go to different windows, one to each, so every window samples the whole
    /// of the data evenly even if the manifest is sorted by label.
    fn deal(&self, passes: Vec<Pass>, most_windows: usize, rng: &mut Generator) -> Dealt {
        let ExtentOrder { lanes, window_bytes, .. } = self.order;
        let bytes: f64 = rows_of(&passes).map(|row| self.placement.weight(row)).sum();
        let (lane_bytes, most_rounds) = (bytes / lanes as f64, (most_windows / lanes).max(1));
        let rounds = (lane_bytes / window_bytes as f64).ceil().clamp(1.0, most_rounds as f64);
        let extent_bytes = EXTENT_BYTES.min(lane_bytes / rounds / WINDOW_EXTENTS);

        let mut dealt = Vec::new();
        for Pass { rows, span } in &passes {
            let duration = span.end - span.start;
            let own_rounds = (rounds * duration).round().max(1.0);
            let mut windows = Vec::from_iter(0..lanes * own_rounds as usize);
            // The borders move in each epoch, so that a row's neighbours change.
            let extents = self.placement.extents(rows, extent_bytes, rng.random());
            for neighbours in extents.chunks(windows.len()) {
                windows.shuffle(rng);
                for (&extent, window) in neighbours.iter().zip(&windows) {
                    let time = ((window / lanes) as f64 + rng.random::<f64>()) / own_rounds;
                    dealt.push((window % lanes, span.start + time * duration, extent, span));
                }
            }
        }
        dealt.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut rows = Vec::with_capacity(rows_of(&passes).count());
        let extents = Vec::from_iter(dealt.into_iter().map(|(.., extent, span)| {
            rows.extend_from_slice(extent);
            (rows.len(), span.clone())
        }));
        Dealt { rows, extents, rounds: rounds as usize }
    }
}

fn rows_of(passes: &[Pass]) -> impl Iterator<Item = u32> {
    passes.iter().flat_map(|pass| pass.rows.iter().copied())
}

impl Dealt {
    /// Shuffles a window, but keeps a dataset's passes in their order.
    fn shuffle(&mut self, window: Range<usize>, round: u32, rng: &mut Generator) {
        let [from, to] = [round, round + 1].map(|round| f64::from(round) / self.rounds as f64);
        let first = self.extents.partition_point(|&(end, _)| end <= window.start);
        let (mut start, mut runs) = (window.start, Vec::new());
        for (end, span) in &self.extents[first..] {
            if start == window.end {
                break;
            }
            let end = window.end.min(*end);
            let own = span.start.max(from)..span.end.min(to);
            runs.push((&self.rows[start..end], if own.is_empty() { from..to } else { own }));
            start = end;
        }
        let shuffled = in_turn(runs, rng);
        self.rows[window].copy_from_slice(&shuffled);
    }
}

impl Laned {
    fn of(rows: Vec<u32>, lanes: Vec<Lane>) -> Self {
        let turns = 0..lanes.iter().map(Vec::len).max().unwrap_or(0);
        let in_turn = turns.flat_map(|turn| lanes.iter().filter_map(move |lane| lane.get(turn)));
        let (batches, rounds) = in_turn.cloned().unzip();
        Self { rows, batches, rounds }
    }
}
