//! Batches of P groups × K rows, as for metric learning on speakers.

use std::ops::Range;
use std::sync::Mutex;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use wavefeed_files::locked;

use super::random::{Generator, mix};

/// The minimum number of rows in a round.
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
        // Enough batches to cover every row, given that a group appears at most once per batch.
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
    pub(super) fn draw_rows(&self, rng: &mut impl Rng) -> Vec<u32> {
        let mut unused_rows: Vec<Vec<u32>> = vec![Vec::new(); self.members.len()];
        let mut rows = Vec::with_capacity(self.batches * self.batch_size());
        for group in self.assign_groups(rng).into_iter().flatten() {
            let (unused, start) = (&mut unused_rows[group], rows.len());
            rows.extend(unused.drain(unused.len().saturating_sub(self.per_group)..));
            let missing = self.per_group - (rows.len() - start);
            if missing > 0 {
                // Rows are taken from the end, so put those already in this batch at the front.
                unused.clone_from(&self.members[group]);
                unused.shuffle(rng);
                if missing < self.per_group {
                    unused.sort_by_key(|row| !rows[start..].contains(row));
                }
                rows.extend(unused.drain(unused.len() - missing..));
            }
        }
        rows
    }

    /// Chooses the distinct groups of each batch. A turn is one appearance of a group in a batch.
    fn assign_groups(&self, rng: &mut impl Rng) -> Vec<Vec<usize>> {
        let total_turns = self.batches * self.groups_per_batch;
        let wanted = |group: usize| self.members[group].len().div_ceil(self.per_group);
        let mut shuffled_turns: Vec<_> = (0..self.members.len())
            .flat_map(|group| std::iter::repeat_n(group, wanted(group)))
            .collect();
        shuffled_turns.shuffle(rng);
        let mut turns = vec![0; self.members.len()];
        let mut taken = 0;
        for &group in shuffled_turns.iter().cycle() {
            if taken == total_turns {
                break;
            }
            if turns[group] < self.batches {
                turns[group] += 1;
                taken += 1;
            }
        }

        // Assigning turns round-robin puts a group's turns in different batches. Random swaps then
        // break up the pattern.
        let mut batches = vec![Vec::new(); self.batches];
        let ordered =
            turns.iter().enumerate().flat_map(|(group, &count)| std::iter::repeat_n(group, count));
        for (turn, group) in ordered.enumerate() {
            batches[turn % self.batches].push(group);
        }
        // A counting filter on the low bits of each batch's groups, which avoids most linear
        // searches.
        let counters_per_batch =
            (8 * self.groups_per_batch).min(self.members.len()).next_power_of_two();
        let counter_index = |batch: usize, group: usize| {
            batch * counters_per_batch + (group & (counters_per_batch - 1))
        };
        let mut counts = vec![0_u8; self.batches * counters_per_batch];
        for (batch, groups) in batches.iter().enumerate() {
            groups
                .iter()
                .for_each(|&group| add_saturating(&mut counts[counter_index(batch, group)], 1));
        }
        for turn in (0..total_turns).chain(0..total_turns) {
            let (a, i) = (turn % self.batches, turn / self.batches);
            let (b, j) =
                (rng.random_range(0..self.batches), rng.random_range(0..self.groups_per_batch));
            let (group_a, group_b) = (batches[a][i], batches[b][j]);
            let has = |batch: usize, group| {
                counts[counter_index(batch, group)] > 0 && batches[batch].contains(&group)
            };
            if a == b || !(has(a, group_b) || has(b, group_a)) {
                for (batch, group, change) in
                    [(a, group_a, -1), (a, group_b, 1), (b, group_b, -1), (b, group_a, 1)]
                {
                    add_saturating(&mut counts[counter_index(batch, group)], change);
                }
                (batches[a][i], batches[b][j]) = (group_b, group_a);
            }
        }
        batches
    }
}

/// Adds `change` to a counter. A saturated counter stays saturated, so that it is never too low.
fn add_saturating(count: &mut u8, change: i8) {
    if *count < u8::MAX {
        *count = count.saturating_add_signed(change);
    }
}

/// An epoch that is generated lazily, one round of batches at a time.
///
/// A group appears at most once per batch, so one large group can make an epoch many times longer
/// than the selection. A round has every row of the small groups, and the next rows of each large
/// group.
#[derive(Debug)]
pub(super) struct Rounds {
    /// The whole epoch's groups, with each group's rows shuffled.
    epoch: ByGroup,
    count: usize,
    seed: u64,
    /// The last two rounds generated, since threads reach a new round at different times.
    cache: Mutex<Vec<(usize, Vec<u32>)>>,
}

impl Rounds {
    /// Returns `None` if the epoch is too short for two rounds.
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
            cache: Mutex::default(),
        })
    }

    pub(super) fn batch(&self, index: usize) -> Vec<u32> {
        let round = ((index + 1) * self.count - 1) / self.epoch.batches;
        let [first, end] = [round, round + 1].map(|round| round * self.epoch.batches / self.count);
        let mut cache = locked(&self.cache);
        let cache_index =
            cache.iter().position(|(cached, _)| *cached == round).unwrap_or_else(|| {
                cache.truncate(1);
                cache.insert(0, (round, self.draw_rows(first..end)));
                0
            });
        let size = self.epoch.batch_size();
        cache[cache_index].1[(index - first) * size..][..size].to_vec()
    }

    fn draw_rows(&self, batches: Range<usize>) -> Vec<u32> {
        let per_group = self.epoch.per_group;
        let next_rows = |rows: &Vec<u32>| {
            let indices = batches.start * per_group..batches.end * per_group;
            indices.take(rows.len()).map(|index| rows[index % rows.len()]).collect()
        };
        let members = self.epoch.members.iter().map(next_rows).collect();
        let rng = &mut Generator::seed_from_u64(mix([self.seed, batches.start as u64, 0]));
        ByGroup { members, batches: batches.len(), ..self.epoch }.draw_rows(rng)
    }
}
