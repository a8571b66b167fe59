//! What differs between two versions.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;
use wavefeed_spool::SpoolMap;

use crate::error::Result;
use crate::parts::names;
use crate::{Snapshot, Store, StoreError, hash_rows, ids, key_of};

const HASH_BYTES: usize = size_of::<u64>();

/// A row that both versions have, with different values.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The row's id.
    pub id: String,
    /// The columns that differ.
    pub columns: Vec<String>,
}

/// What differs between two versions. Payloads are compared by checksum, so none is read.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diff {
    /// The earlier version.
    pub from: u64,
    /// The later version.
    pub to: u64,
    /// Ids that only `to` has.
    pub added: Vec<String>,
    /// Ids that only `from` has.
    pub removed: Vec<String>,
    /// Rows that differ in a column that both have.
    pub changed: Vec<Change>,
    /// Columns that only `to` has.
    pub columns_added: Vec<String>,
    /// Columns that only `from` has.
    pub columns_removed: Vec<String>,
    /// For each column that differs, the number of rows in which it does.
    pub columns_changed: IndexMap<String, u64>,
    /// Both recipes, if they differ.
    pub recipes: Option<[String; 2]>,
    /// Both seeds, if they differ.
    pub seeds: Option<[u64; 2]>,
}

/// Compares two versions, given by number or tag: by default the newest and the one before it.
pub fn diff(dataset: &Path, from: Option<&str>, to: Option<&str>) -> Result<Diff> {
    let store = Store::open(dataset)?;
    let to = store.at(to)?;
    let previous = || -> Result<String> {
        let earlier = store
            .versions()?
            .iter()
            .map(|version| version.number)
            .filter(|&number| number < to.version())
            .max();
        let alone =
            || StoreError::NoEarlierVersion { path: dataset.to_owned(), version: to.version() };
        Ok(earlier.ok_or_else(alone)?.to_string())
    };
    let from = store.at(Some(&from.map_or_else(previous, |name| Ok(name.to_owned()))?))?;
    from.check().and_then(|()| to.check())?;

    let mut diff = Diff { from: from.version(), to: to.version(), ..Diff::default() };
    let (old_names, mut common) = (names(from.schema()), names(to.schema()));
    diff.columns_removed = old_names.iter().filter(|it| !common.contains(it)).cloned().collect();
    diff.columns_added = common.extract_if(.., |name| !old_names.contains(name)).collect();
    diff.compare_rows(&from, &to, &common)?;

    let (before, after) = (&from.record().origin, &to.record().origin);
    diff.recipes = (before.sql != after.sql).then(|| [before.sql.clone(), after.sql.clone()]);
    diff.seeds = (before.seed != after.seed).then_some([before.seed, after.seed]);
    Ok(diff)
}

impl Diff {
    /// Compares the rows in these columns, except in the fragments that both versions have.
    fn compare_rows(&mut self, from: &Snapshot, to: &Snapshot, columns: &[String]) -> Result<()> {
        let (old_fragments, new_fragments) = (from.fragment_hashes(), to.fragment_hashes());
        let mut old_rows = SpoolMap::default();
        for part in from.parts_apart(columns, &new_fragments) {
            let part = part?;
            old_rows.insert(ids(&part).map(|id| Some(key_of(id))), &hash_cells(&part)?)?;
        }
        let mut kept = Vec::new();
        for part in to.parts_apart(columns, &old_fragments) {
            let part = part?;
            let (keys, new) = (Vec::from_iter(ids(&part).map(key_of)), hash_cells(&part)?);
            let (old, _) = old_rows.get(&keys, new.data_type())?;
            let pairs = old.as_fixed_size_binary().iter().zip(new.as_fixed_size_binary());
            for ((id, key), (old, new)) in ids(&part).zip(keys).zip(pairs) {
                match old.zip(new) {
                    Some((old, new)) => {
                        kept.push(key);
                        let cells = old.chunks(HASH_BYTES).zip(new.chunks(HASH_BYTES));
                        let differing = columns.iter().zip(cells).filter(|(_, (a, b))| a != b);
                        self.note_change(id, differing.map(|(name, _)| name.clone()).collect());
                    }
                    None => self.added.push(id.to_owned()),
                }
            }
        }
        kept.par_sort_unstable();
        for part in from.parts_apart(&["id"], &new_fragments) {
            let is_gone = |id: &&str| kept.binary_search(&key_of(id)).is_err();
            self.removed.extend(ids(&part?).filter(is_gone).map(str::to_owned));
        }
        Ok(())
    }

    fn note_change(&mut self, id: &str, columns: Vec<String>) {
        columns.iter().for_each(|name| *self.columns_changed.entry(name.clone()).or_default() += 1);
        self.changed.extend((!columns.is_empty()).then(|| Change { id: id.to_owned(), columns }));
    }
}

/// For each row, the hashes of its values, one after another.
fn hash_cells(rows: &RecordBatch) -> Result<ArrayRef> {
    let columns = rows.columns().iter().map(hash_rows).collect::<Result<Vec<_>, _>>()?;
    let by_row = (0..rows.num_rows()).flat_map(|row| columns.iter().map(move |it| it[row] as u64));
    let size = (columns.len() * HASH_BYTES) as i32;
    Ok(Arc::new(FixedSizeBinaryArray::try_new(size, by_row.collect(), None)?))
}
