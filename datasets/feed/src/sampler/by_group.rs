//! Batches of P groups × K rows, as for metric learning on speakers.

use std::ops::Range;
use std::sync::Mutex;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use wavefeed_files::locked;

use super::random::{Generator, mix};

/// The fewest rows in a round.
const ROUND_ROWS: usize = 1 << 17;

#[derive(Debug)]
pub(crate) struct ByGroup {
    members: Vec<Vec<u32>>,
    pub(super) per_group: usize,
    groups_per_batch: usize,
    pub(super) batches: usize,
}

impl ByGroup {
    /// Every group must have `per_group` rows, and there must be enough groups to fill a batch.
    pub(crate) fn new(
        members: Vec<Vec<u32>>,
        per_group: usize,
        batch_size: usize,
        epoch_size: Option<usize>,
    ) -> Self {
        let groups_per_batch = batch_size / per_group;
        // Enough batches for every row to come, given that a group is in each at most once.
        let turns = || members.iter().map(|rows| rows.len().div_ceil(per_group));
        let covering =
            turns().sum::<usize>().div_ceil(groups_per_batch).max(turns().max().unwrap_or(1));
        let batches = epoch_size.map_or(covering, |rows| rows.div_ceil(batch_size));
        Self { members, per_group, groups_per_batch, batches }
    }

    pub(super) fn batch_size(&self) -> usize {
        self.per_group * self.groups_per_batch
    }

    /// The rows of every batch, one batch after another.
    pub(super) fn deal(&self, rng: &mut impl Rng) -> Vec<u32> {
        let mut decks: Vec<Vec<u32>> = vec![Vec::new(); self.members.len()];
        let mut rows = Vec::with_capacity(self.batches * self.batch_size());
        for group in self.seat(rng).into_iter().flatten() {
            let (deck, hand) = (&mut decks[group], rows.len());
            rows.extend(deck.drain(deck.len().saturating_sub(self.per_group)..));
            let missing = self.per_group - (rows.len() - hand);
            if missing > 0 {
                // The rows already in this hand go to the bottom of the new deck.
                deck.clone_from(&self.members[group]);
                deck.shuffle(rng);
                if missing < self.per_group {
                    deck.sort_by_key(|row| !rows[hand..].contains(row));
                }
                rows.extend(deck.drain(deck.len() - missing..));
            }
        }
        rows
    }

    /// The distinct groups of each batch.
    fn seat(&self, rng: &mut impl Rng) -> Vec<Vec<usize>> {
        let seats = self.batches * self.groups_per_batch;
        let wanted = |group: usize| self.members[group].len().div_ceil(self.per_group);
        let mut tickets: Vec<_> = (0..self.members.len())
            .flat_map(|group| std::iter::repeat_n(group, wanted(group)))
            .collect();
        tickets.shuffle(rng);
        let mut turns = vec![0; self.members.len()];
        let mut taken = 0;
        for &group in tickets.iter().cycle() {
            if taken == seats {
                break;
            }
            if turns[group] < self.batches {
                turns[group] += 1;
                taken += 1;
            }
        }

        // Dealing a group's turns to consecutive batches keeps them apart; swaps then break the pattern.
        let mut batches = vec![Vec::new(); self.batches];
        let dealt =
            turns.iter().enumerate().flat_map(|(group, &count)| std::iter::repeat_n(group, count));
        for (seat, group) in dealt.enumerate() {
            batches[seat % self.batches].push(group);
        }
        // Counts a batch's groups by their last bits, so that most searches of it can be skipped.
        let slots = (8 * self.groups_per_batch).min(self.members.len()).next_power_of_two();
        let slot = |batch: usize, group: usize| batch * slots + (group & (slots - 1));
        let mut counts = vec![0_u8; self.batches * slots];
        for (batch, groups) in batches.iter().enumerate() {
            groups.iter().for_each(|&group| count(&mut counts[slot(batch, group)], 1));
        }
        for seat in (0..seats).chain(0..seats) {
            let (a, i) = (seat % self.batches, seat / self.batches);
            let (b, j) =
                (rng.random_range(0..self.batches), rng.random_range(0..self.groups_per_batch));
            let (ours, theirs) = (batches[a][i], batches[b][j]);
            let has = |batch: usize, group| {
                counts[slot(batch, group)] > 0 && batches[batch].contains(&group)
            };
            if a == b || !(has(a, theirs) || has(b, ours)) {
                for (batch, group, change) in
                    [(a, ours, -1), (a, theirs, 1), (b, theirs, -1), (b, ours, 1)]
                {
                    count(&mut counts[slot(batch, group)], change);
                }
                (batches[a][i], batches[b][j]) = (theirs, ours);
            }
        }
        batches
    }
}

/// A count that has reached its limit stays there, so that it is never too low.
fn count(count: &mut u8, change: i8) {
    if *count < u8::MAX {
        *count = count.saturating_add_signed(change);
    }
}

/// An epoch that is dealt a round at a time, as its batches are needed.
///
/// A group is in each batch at most once, so one large group makes an epoch many times longer than
/// the rows. A round has every row of the small groups, and the next stretch of each large one.
#[derive(Debug)]
pub(super) struct Rounds {
    /// With each group's rows shuffled.
    epoch: ByGroup,
    count: usize,
    seed: u64,
    /// The last two rounds that were dealt, since threads reach a new one at different times.
    dealt: Mutex<Vec<(usize, Vec<u32>)>>,
}

impl Rounds {
    /// None if the epoch is too short for two rounds.
    pub(super) fn new(groups: &ByGroup, rng: &mut impl Rng) -> Option<Self> {
        let has_room = |batches: usize| {
            let turns = |rows: &Vec<u32>| rows.len().div_ceil(groups.per_group).min(batches);
            groups.members.iter().map(turns).sum::<usize>() <= batches * groups.groups_per_batch
        };
        let least = ROUND_ROWS.div_ceil(groups.batch_size());
        let sizes = std::iter::successors(Some(least), |size| Some(size + size.div_ceil(8)));
        let size =
            sizes.take_while(|size| 2 * size <= groups.batches).find(|&size| has_room(size))?;
        let mut members = groups.members.clone();
        members.iter_mut().for_each(|rows| rows.shuffle(rng));
        let epoch = ByGroup { members, ..*groups };
        Some(Self {
            epoch,
            count: groups.batches / size,
            seed: rng.random(),
            dealt: Mutex::default(),
        })
    }

    pub(super) fn batch(&self, index: usize) -> Vec<u32> {
        let round = ((index + 1) * self.count - 1) / self.epoch.batches;
        let [first, end] = [round, round + 1].map(|round| round * self.epoch.batches / self.count);
        let mut dealt = locked(&self.dealt);
        let place = dealt.iter().position(|(own, _)| *own == round).unwrap_or_else(|| {
            dealt.truncate(1);
            dealt.insert(0, (round, self.deal(first..end)));
            0
        });
        let size = self.epoch.batch_size();
        dealt[place].1[(index - first) * size..][..size].to_vec()
    }

    fn deal(&self, batches: Range<usize>) -> Vec<u32> {
        let per_group = self.epoch.per_group;
        let stretch = |rows: &Vec<u32>| {
            let places = batches.start * per_group..batches.end * per_group;
            places.take(rows.len()).map(|place| rows[place % rows.len()]).collect()
        };
        let members = self.epoch.members.iter().map(stretch).collect();
        let rng = &mut Generator::seed_from_u64(mix([self.seed, batches.start as u64, 0]));
        ByGroup { members, batches: batches.len(), ..self.epoch }.deal(rng)
    }
}
