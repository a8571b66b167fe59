//! The candidate values for `pick`, and a cache of the audio that it has decoded.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, StringArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use wavefeed_files::locked;
use wavefeed_tensor::Fault;

use crate::Condition;

const CACHE_BYTES: u64 = 1 << 30;

/// The state of `pick` in one session.
#[derive(Debug)]
pub(crate) struct Choices {
    columns: Mutex<BTreeMap<(String, String), ArrayRef>>,
    own: Mutex<BTreeMap<(String, u64), Arc<OwnRows>>>,
    conditions: Mutex<BTreeMap<u64, Arc<Condition>>>,
    pub(crate) decoded: Cache<String, Buffer, ByBytes>,
}

#[derive(Clone, Debug)]
pub(crate) struct ByBytes;

impl Weighter<String, Buffer> for ByBytes {
    fn weight(&self, _: &String, waveform: &Buffer) -> u64 {
        waveform.len() as u64
    }
}

impl Default for Choices {
    fn default() -> Self {
        Self {
            columns: Mutex::default(),
            own: Mutex::default(),
            conditions: Mutex::default(),
            // With so few estimated items the cache has one shard, so a long recording can fit.
            decoded: Cache::with_weighter(32, CACHE_BYTES, ByBytes),
        }
    }
}

impl Choices {
    pub(crate) fn set(&self, table: &str, column: &str, values: ArrayRef) {
        locked(&self.columns).insert((table.to_owned(), column.to_owned()), values);
    }

    pub(crate) fn set_own(&self, column: &str, key: u64, rows: OwnRows) {
        locked(&self.own).insert((column.to_owned(), key), Arc::new(rows));
    }

    pub(crate) fn set_condition(&self, key: u64, condition: Condition) {
        locked(&self.conditions).insert(key, Arc::new(condition));
    }

    pub(crate) fn condition(&self, key: u64) -> Result<Arc<Condition>, Fault> {
        let condition = locked(&self.conditions).get(&key).cloned();
        condition.ok_or_else(|| Fault::invalid("its condition was compiled in another session"))
    }

    pub(crate) fn arrays(&self) -> Vec<ArrayRef> {
        let mut arrays: Vec<_> = locked(&self.columns).values().cloned().collect();
        arrays.extend(locked(&self.own).values().map(|rows| rows.groups()));
        // The keys of conditions need not be the same in another release, so they set no order.
        let conditions = locked(&self.conditions);
        let mut ids = Vec::from_iter(conditions.values().map(|it| it.candidates.ids.clone()));
        ids.sort_by(|a, b| a.values()[..].cmp(&b.values()[..]));
        arrays.extend(ids.into_iter().map(|ids| Arc::new(ids) as ArrayRef));
        arrays
    }

    pub(crate) fn own(&self, column: &str, key: u64) -> Option<Arc<OwnRows>> {
        locked(&self.own).get(&(column.to_owned(), key)).cloned()
    }

    pub(crate) fn of(&self, table: &str, column: &str) -> Result<ArrayRef, Fault> {
        let values = locked(&self.columns).get(&(table.to_owned(), column.to_owned())).cloned();
        values.filter(|values| !values.is_empty()).ok_or_else(|| {
            Fault::invalid(format!(
                "the table {table} has no row with a value in `{column}` to pick"
            ))
        })
    }
}

/// The rows of the query's own table, in groups. A row picks only from its own group.
#[derive(Debug)]
pub struct OwnRows {
    ids: StringArray,
    splits: StringArray,
    groups: UInt32Array,
    /// Each row's position in the array of candidate values, or `None` if the row has no value.
    positions: Vec<Option<u32>>,
    /// The positions of each group's values, in ascending order.
    members: HashMap<u32, Vec<u32>>,
}

/// The positions that one row may pick: those of its group, except for the row's own.
pub(crate) struct Members<'a> {
    pub(crate) members: &'a [u32],
    /// The row's own positions, as ascending indices into `members`.
    pub(crate) own: Vec<usize>,
}

impl OwnRows {
    /// Precedes each id in the string that lists the table rows that a query row came from.
    pub const SEPARATOR: &str = "\0";

    /// Takes each row's id (sorted ascending), its split in the table, its group, and whether it
    /// has a value to pick.
    pub fn new(
        ids: StringArray,
        splits: StringArray,
        groups: Vec<u32>,
        has_value: &BooleanBuffer,
    ) -> Self {
        let (mut members, mut count) = (HashMap::<_, Vec<_>>::new(), 0..);
        let positions: Vec<_> =
            has_value.iter().map(|has_value| has_value.then(|| count.next()).flatten()).collect();
        for (&group, position) in groups.iter().zip(&positions) {
            members.entry(group).or_default().extend(*position);
        }
        Self { ids, splits, groups: groups.into(), positions, members }
    }

    /// Finds the index in the sorted `ids` of each id in `own`, a [`Self::SEPARATOR`] list.
    pub fn rows<'a>(ids: &'a StringArray, own: &'a str) -> impl Iterator<Item = usize> + 'a {
        own.split(Self::SEPARATOR).skip(1).filter_map(|id| {
            let mut rows = 0..ids.len();
            while !rows.is_empty() {
                let middle = rows.start.midpoint(rows.end);
                match ids.value(middle).cmp(id) {
                    Ordering::Less => rows.start = middle + 1,
                    Ordering::Equal => return Some(middle),
                    Ordering::Greater => rows.end = middle,
                }
            }
            None
        })
    }

    fn groups(&self) -> ArrayRef {
        Arc::new(self.groups.clone())
    }

    pub(crate) fn id(&self, row: usize) -> &str {
        self.ids.value(row)
    }

    pub(crate) fn group_of(&self, row: usize) -> u32 {
        self.groups.value(row)
    }

    /// The group of a picking row, and the table's rows that it came from, whose ids `own` lists.
    /// `table` is for messages.
    pub(crate) fn place(&self, own: &str, table: &str) -> Result<(u32, Vec<usize>), Fault> {
        let rows: Vec<_> = Self::rows(&self.ids, own).collect();
        let Some(&row) = rows.first() else {
            let only = self.members.keys().next().filter(|_| self.members.len() == 1);
            return only.map(|&group| (group, rows)).ok_or_else(|| {
                Fault::invalid(format!(
                    "{table} has several splits, and a row that does not come from {table} is in none of them; \
                     select from {table}, or give the audio to pick as a separate table"
                ))
            });
        };
        let split = |row| self.splits.is_valid(row).then(|| self.splits.value(row));
        if let Some(&other) = rows.iter().find(|&&other| split(other) != split(row)) {
            return Err(Fault::invalid(format!(
                "a row joins {} and {}, which are in different splits, so it has no one split to pick from; join on `split` too",
                self.ids.value(row),
                self.ids.value(other)
            )));
        }
        Ok((self.group_of(row), rows))
    }

    /// The positions that a row may pick without a condition. `column` is for messages.
    pub(crate) fn candidates(
        &self,
        own: &str,
        table: &str,
        column: &str,
    ) -> Result<Members<'_>, Fault> {
        let (group, rows) = self.place(own, table)?;
        let members = self.members.get(&group).map_or(&[][..], Vec::as_slice);
        let positions = rows.iter().filter_map(|&row| self.positions[row]);
        let mut own: Vec<_> =
            positions.filter_map(|own| members.binary_search(&own).ok()).collect();
        own.sort_unstable();
        own.dedup();
        if let Some(&row) = rows.first().filter(|_| own.len() == members.len()) {
            return Err(Fault::invalid(format!(
                "{} has no other row of {table} with a value in `{column}` in its split, and a pick never leaves \
                 the split or takes the row itself; leave the row out, or pick only for other splits with CASE",
                self.ids.value(row)
            )));
        }
        Ok(Members { members, own })
    }
}
