//! Puts old and new cells together as the next version, unless a guard refuses it.

mod referenced;
mod resplit;

use std::path::PathBuf;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_store::{
    Action, Attachment, Contents, HashCache, Key, Progress, Receipt, Reject, Snapshot, Stage,
    Store, Writer, storable,
};

use self::referenced::Referenced;
use self::resplit::Locations;
use crate::error::Result;
use crate::plan::{Cells, Plan};
use crate::run::{Outcome, Tally};
use crate::{BuildReport, BuildRequest, guards};

/// Every cell that a version can point to.
pub(crate) struct Computed {
    /// The cells that existed before this build.
    pub(crate) cells: Cells,
    /// The checkpoints of earlier builds that did not commit.
    pub(crate) earlier: Vec<Receipt>,
    pub(crate) outcome: Outcome,
}

/// Commits the rows that were built, and removes the checkpoints that this finishes.
pub(crate) fn commit(
    request: &BuildRequest,
    writer: &Writer,
    latest: Option<Snapshot>,
    plan: Plan,
    computed: Computed,
    progress: &Progress,
) -> Result<BuildReport> {
    let (store, Computed { mut cells, earlier, outcome: Outcome { receipts, tally } }) =
        (writer.store(), computed);
    cells.add_receipts(&receipts);
    let fresh = receipts.into_iter().map(|receipt| receipt.path).collect();

    let (rows, rejects) = sort_out(&plan, &tally);
    request.max_rejects.check(&rejects, plan.all_rows)?;
    if !request.allow_shrink {
        guards::check_shrink(latest.as_ref(), rows.len() as u64)?;
    }
    let mut report = BuildReport::new(&plan.job, &tally, rows.len(), &rejects);
    let mut contents = assemble(&plan, cells, &rows, rejects)?;
    let hashes = attach(&mut contents, &plan, &rows, store, progress)?;

    progress.enter(Stage::Committing);
    let origin = plan.into_origin();
    if let Some(before) = latest.as_ref().filter(|_| !request.allow_resplit) {
        resplit::check(before, &contents, &origin)?;
    }
    let spent = [fresh, spent(earlier, &contents)].concat();
    let version = writer.commit(contents, Action::Build(&origin))?;
    writer.remove(&spent)?;
    HashCache::tidy(writer, &hashes)?;

    let summary = &version.record().summary;
    report.version = version.version();
    report.committed = latest.is_none_or(|before| before.version() != report.version);
    report.removed = if report.committed { summary.rows_removed } else { 0 };
    (report.audio_seconds, report.bytes) = (summary.seconds, summary.bytes);
    Ok(report)
}

/// The rows that were built, and those that failed.
pub(crate) fn sort_out(plan: &Plan, tally: &Tally) -> (Vec<u32>, Vec<Reject>) {
    let failed: HashSet<_> = tally.failures.iter().map(|(row, _)| row).collect();
    let mut rejects = plan.unreadable.clone();
    rejects.extend(tally.failures.iter().map(|(row, reason)| plan.reject(*row, reason.clone())));
    rejects.sort();
    (plan.rows.iter().copied().filter(|row| !failed.contains(row)).collect(), rejects)
}

fn assemble(plan: &Plan, cells: Cells, rows: &[u32], rejects: Vec<Reject>) -> Result<Contents> {
    let job = &plan.job;
    let kept = (rows.len() < job.inputs.num_rows()).then(|| UInt32Array::from(rows.to_vec()));
    let (mut columns, mut all_keys) = (Vec::new(), Vec::new());
    for (index, output) in job.program.outputs().iter().enumerate() {
        let values = match job.columns.iter().position(|column| column.output == index) {
            Some(column) => {
                let keys: Vec<_> = rows.par_iter().map(|&row| job.key(column, row)).collect();
                all_keys.push((output.name.clone(), Key::column(&keys)));
                cells.gather(&keys, &storable(&output.data_type))?
            }
            None => {
                let all = plan.plain_column(output)?;
                kept.as_ref().map_or(Ok(all.clone()), |kept| take(&all, kept, None))?
            }
        };
        columns.push((&output.name, values, true));
    }
    all_keys.sort_by(|a, b| a.0.cmp(&b.0));
    let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
    Ok(Contents { rows, keys: all_keys, rejects, attachments: plan.kept_rows.clone() })
}

/// Attaches what the version must know of its audio files, and gives their entries for the cache
/// of hashes.
fn attach(
    contents: &mut Contents,
    plan: &Plan,
    rows: &[u32],
    store: &Store,
    progress: &Progress,
) -> Result<Vec<[u128; 2]>> {
    let Contents { rows: clips, attachments, .. } = contents;
    let tables = plan.tables.iter().map(|table| (table.name.as_str(), &table.rows));
    let referenced = Referenced::hash(tables.chain([("clips", &*clips)]), store, progress)?;
    attachments.extend(referenced.attachments()?);
    if let Some(locations) = Locations::of(plan, rows, clips, &referenced)? {
        attachments.insert(Attachment::Locations.to_string(), locations.to_table()?);
    }
    Ok(plan.job.recordings.cache_entries().chain(referenced.cache_entries()).collect_vec())
}

/// The files of the earlier receipts that these contents finish.
fn spent(mut earlier: Vec<Receipt>, contents: &Contents) -> Vec<PathBuf> {
    if !earlier.is_empty() {
        let committed =
            contents.keys.iter().flat_map(|(_, keys)| Key::all_in(keys)).flatten().collect();
        earlier.retain(|receipt| receipt.is_spent(&committed));
    }
    earlier.into_iter().map(|receipt| receipt.path).collect()
}
