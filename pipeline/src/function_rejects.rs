//! Stores the rejects of users' functions with a version. A rejected row has no cell, so every
//! later build would otherwise need the function's code, and load its model, to reject it again.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use foldhash::HashMap;
use itertools::Itertools;
use wavefeed_store::{Attachment, CellKey, IfReadable, Snapshot};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::plan::{BuildPlan, CellPlan};

/// The id, key and reason of each failure that a user's function caused, if there are any.
pub(crate) fn to_table(
    plan: &BuildPlan,
    failures: &[(u32, String)],
) -> Result<Option<RecordBatch>> {
    let entry = |(row, reason): &(u32, String)| {
        Some((plan.ids.value(*row as usize), key(&plan.cell_plan, *row, reason)?, reason.clone()))
    };
    let (ids, keys, reasons): (Vec<_>, Vec<_>, Vec<_>) =
        failures.iter().filter_map(entry).sorted_by_key(|(id, ..)| *id).multiunzip();
    if ids.is_empty() {
        return Ok(None);
    }
    Ok(Some(RecordBatch::try_from_iter([
        ("id", Arc::new(StringArray::from(ids)) as ArrayRef),
        ("key", CellKey::column(&keys)),
        ("reason", Arc::new(StringArray::from(reasons))),
    ])?))
}

/// Removes from `rows` those that the newest version rejected with the same code and inputs, and
/// returns them with their reasons.
pub(crate) fn take_known(
    plan: &BuildPlan,
    latest: Option<&Snapshot>,
    rows: &mut Vec<u32>,
) -> Result<Vec<(u32, String)>> {
    let stored = latest.map(|latest| latest.attachment(Attachment::FunctionRejects).if_readable());
    let Some(stored) = stored.transpose()?.flatten().flatten() else { return Ok(Vec::new()) };
    let [ids, keys, reasons] = stored.columns() else { return Ok(Vec::new()) };
    let texts = |column| AsArray::as_string_opt::<i32>(column).into_iter().flatten().flatten();
    let known: HashMap<_, _> = texts(ids).zip(CellKey::all_in(keys).zip(texts(reasons))).collect();

    let mut rejected = Vec::new();
    for row in std::mem::take(rows) {
        if let Some(&(Some(old), reason)) = known.get(plan.ids.value(row as usize)) {
            plan.cell_plan.audio_files.hash_row(row)?;
            if key(&plan.cell_plan, row, reason) == Some(old) {
                rejected.push((row, reason.to_owned()));
                continue;
            }
        }
        rows.push(row);
    }
    Ok(rejected)
}

/// A hash of the keys of the row's cells that call the function with which `reason` begins. `None`
/// if that is not a user's function.
fn key(cell_plan: &CellPlan, row: u32, reason: &str) -> Option<CellKey> {
    let (function, _) = reason.split_once(": ")?;
    let calls = |&column: &usize| {
        cell_plan.output(column).user_calls().iter().any(|call| call.function.name == function)
    };
    let keys = (0..cell_plan.columns.len()).filter(calls).map(|it| cell_plan.key(it, row).0);
    let bytes = keys.sorted().flatten().collect_vec();
    (!bytes.is_empty()).then(|| CellKey(xxh3_128(&bytes).to_be_bytes()))
}
