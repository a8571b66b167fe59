//! What differs between two versions.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, UInt64Type};
use indexmap::IndexMap;
use itertools::izip;
use rayon::prelude::*;
use serde::Serialize;

use crate::error::Result;
use crate::key::key_of;
use crate::parts::names;
use crate::{ById, Snapshot, Store, StoreError, hash_rows, ids};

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
        let hashes_field = |name: &String| Field::new(name, DataType::UInt64, true);
        let mut old_rows = ById::new(columns.iter().map(hashes_field).collect());
        for part in from.parts_apart(columns, &new_fragments) {
            let part = part?;
            old_rows.insert(ids(&part), &hash_cells(&part)?)?;
        }
        let mut kept = Vec::new();
        for part in to.parts_apart(columns, &old_fragments) {
            let part = part?;
            let (old, new) = (old_rows.get(ids(&part))?, hash_cells(&part)?);
            let [old, new] = [&old[..], new.columns()]
                .map(|all| Vec::from_iter(all.iter().map(AsArray::as_primitive::<UInt64Type>)));
            for (row, id) in ids(&part).enumerate() {
                if old[0].is_null(row) {
                    self.added.push(id.to_owned());
                    continue;
                }
                kept.push(key_of(id));
                let differing = izip!(columns, &old, &new)
                    .filter(|(_, old, new)| old.value(row) != new.value(row));
                self.note_change(id, differing.map(|(name, ..)| name.clone()).collect());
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

/// The rows with a hash in place of each value.
fn hash_cells(rows: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let hashes = hash_rows(values)?.into_iter().map(|hash| hash as u64);
        let hashes: ArrayRef = Arc::new(UInt64Array::from_iter_values(hashes));
        columns.push((field.name(), hashes, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
