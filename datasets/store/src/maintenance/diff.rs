//! What differs between two versions.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use crate::error::Result;
use crate::{Store, StoreError, hash_rows};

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
    let (old, new) = (from.contents()?, to.contents()?);

    let mut old_rows: HashMap<_, _> = old.ids().zip(0..).collect();
    let mut diff = Diff { from: from.version(), to: to.version(), ..Diff::default() };
    let mut common = Vec::new();
    for (field, values) in new.rows.schema_ref().fields().iter().zip(new.rows.columns()) {
        match old.rows.column_by_name(field.name()) {
            Some(before) => common.push((field.name(), hash_rows(before)?, hash_rows(values)?)),
            None => diff.columns_added.push(field.name().clone()),
        }
    }
    let names = old.rows.schema_ref().fields().iter().map(|field| field.name());
    diff.columns_removed =
        names.filter(|name| new.rows.column_by_name(name).is_none()).cloned().collect();

    for (row, id) in new.ids().enumerate() {
        let Some(old_row): Option<usize> = old_rows.remove(id) else {
            diff.added.push(id.to_owned());
            continue;
        };
        let differing = common.iter().filter(|(_, before, after)| before[old_row] != after[row]);
        let columns: Vec<_> = differing.map(|(name, ..)| (*name).clone()).collect();
        columns.iter().for_each(|name| *diff.columns_changed.entry(name.clone()).or_default() += 1);
        diff.changed.extend((!columns.is_empty()).then(|| Change { id: id.to_owned(), columns }));
    }
    diff.removed = old.ids().filter(|id| old_rows.contains_key(id)).map(str::to_owned).collect();

    let (before, after) = (&from.record().origin, &to.record().origin);
    diff.recipes = (before.sql != after.sql).then(|| [before.sql.clone(), after.sql.clone()]);
    diff.seeds = (before.seed != after.seed).then_some([before.seed, after.seed]);
    Ok(diff)
}
