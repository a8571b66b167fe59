//! Stores the rejects of users' functions with a version. A rejected row has no cell, so every
//! later build would otherwise need the function's code, and load its model, to reject it again.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use wavefeed_store::{Attachment, CellKey, IfReadable, Snapshot};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::plan::{CellPlan, RowPlan};

/// A row's id, the hash of the keys that it had, and the reason.
type Entry = (String, [u8; 16], String);

#[derive(Debug, Default)]
pub(crate) struct FunctionRejects {
    /// Those of the newest version.
    stored: Vec<Entry>,
    /// Those of this build.
    found: BTreeSet<Entry>,
}

impl FunctionRejects {
    pub(crate) fn load(latest: Option<&Snapshot>) -> Result<Self> {
        let stored = latest.map(|it| it.attachment(Attachment::FunctionRejects).if_readable());
        let stored = stored.transpose()?.flatten().flatten();
        let Some([ids, keys, reasons]) = stored.as_ref().map(RecordBatch::columns) else {
            return Ok(Self::default());
        };
        let texts = |column| AsArray::as_string_opt::<i32>(column).into_iter().flatten().flatten();
        let entries = texts(ids).zip(CellKey::all_in(keys).flatten()).zip(texts(reasons));
        let stored = entries.map(|((id, key), why)| (id.into(), key.0, why.into())).collect();
        Ok(Self { stored, found: BTreeSet::new() })
    }

    /// Keeps the stored rejects for the next version, whose recipe does not run again.
    pub(crate) fn keep_stored(&mut self) {
        self.found.extend(self.stored.iter().cloned());
    }

    /// Removes from `rows` those that the newest version rejected with the same code and inputs,
    /// and returns them with their reasons.
    pub(crate) fn take_known(
        &self,
        plan: &RowPlan,
        rows: &mut Vec<u32>,
    ) -> Result<Vec<(u32, String)>> {
        let ids: HashSet<_> = self.stored.iter().map(|(id, ..)| id.as_str()).collect();
        let reasons: HashMap<_, _> = self.stored.iter().map(|(_, key, why)| (key, why)).collect();
        let functions: HashSet<_> = reasons.values().filter_map(|why| function_of(why)).collect();
        let mut rejected = Vec::new();
        for row in std::mem::take(rows) {
            if ids.contains(plan.ids.value(row as usize)) {
                plan.cell_plan.audio_files.hash_row(row)?;
                let mut keys = functions.iter().filter_map(|it| key(&plan.cell_plan, row, it));
                if let Some(&reason) = keys.find_map(|key| reasons.get(&key)) {
                    rejected.push((row, reason.clone()));
                    continue;
                }
            }
            rows.push(row);
        }
        Ok(rejected)
    }

    /// Keeps those of a plan's failures that a user's function caused.
    pub(crate) fn note(&mut self, plan: &RowPlan, failures: &[(u32, String)]) {
        self.found.extend(failures.iter().filter_map(|(row, reason)| {
            let key = key(&plan.cell_plan, *row, function_of(reason)?)?;
            Some((plan.ids.value(*row as usize).to_owned(), key, reason.clone()))
        }));
    }

    /// The attachment for the next version, if it has such rejects.
    pub(crate) fn to_table(&self) -> Result<Option<RecordBatch>> {
        let entries = self.found.iter().map(|(id, key, why)| (&**id, CellKey(*key), &**why));
        let (ids, keys, reasons): (Vec<_>, Vec<_>, Vec<_>) = entries.multiunzip();
        if ids.is_empty() {
            return Ok(None);
        }
        Ok(Some(RecordBatch::try_from_iter([
            ("id", Arc::new(StringArray::from(ids)) as ArrayRef),
            ("key", CellKey::column(&keys)),
            ("reason", Arc::new(StringArray::from(reasons))),
        ])?))
    }
}

fn function_of(reason: &str) -> Option<&str> {
    Some(reason.split_once(": ")?.0)
}

/// A hash of the keys of the row's cells that call this function, if it is a user's.
fn key(cell_plan: &CellPlan, row: u32, function: &str) -> Option<[u8; 16]> {
    let calls = |&column: &usize| {
        cell_plan.output(column).user_calls().iter().any(|call| call.function.name == function)
    };
    let keys = (0..cell_plan.columns.len()).filter(calls).map(|it| cell_plan.key(it, row).0);
    let bytes = keys.sorted().flatten().collect_vec();
    (!bytes.is_empty()).then(|| xxh3_128(&bytes).to_be_bytes())
}
