//! Commits existing and new cells as the next version, unless a guard refuses it.

mod referenced;
mod resplit;

use std::path::PathBuf;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_store::{
    Action, Attachment, CellKey, Checkpoint, Contents, HashCache, Progress, Reject, Snapshot,
    Stage, Store, Writer, storable,
};

use self::referenced::Referenced;
use self::resplit::Locations;
use crate::error::Result;
use crate::plan::{BuildPlan, CellIndex};
use crate::run::{ShardOutput, ShardStats};
use crate::{BuildReport, BuildRequest, function_rejects, guards};

/// Every cell that a version can point to.
pub(crate) struct Computed {
    /// The cells that existed before this build.
    pub(crate) cells: CellIndex,
    /// The checkpoints of earlier builds that did not commit.
    pub(crate) earlier: Vec<Checkpoint>,
    pub(crate) output: ShardOutput,
}

/// Commits the rows that were built, and removes the checkpoints that are no longer needed.
pub(crate) fn commit(
    request: &BuildRequest,
    writer: &Writer,
    latest: Option<Snapshot>,
    plan: BuildPlan,
    computed: Computed,
    progress: &Progress,
) -> Result<BuildReport> {
    let (store, Computed { mut cells, earlier, output: ShardOutput { checkpoints, stats } }) =
        (writer.store(), computed);
    cells.add_checkpoints(&checkpoints);
    let fresh = checkpoints.into_iter().map(|checkpoint| checkpoint.path).collect();

    let (rows, rejects) = built_and_rejected(&plan, &stats);
    request.max_rejects.check(&rejects, plan.all_rows)?;
    if !request.allow_shrink {
        guards::check_shrink(latest.as_ref(), rows.len() as u64)?;
    }
    let mut report = BuildReport::new(&plan.cell_plan, &stats, rows.len(), &rejects);
    let mut contents = assemble(&plan, cells, &rows, rejects)?;
    if let Some(table) = function_rejects::to_table(&plan, &stats.failures)? {
        contents.attachments.insert(Attachment::FunctionRejects.to_string(), table);
    }
    let hashes = attach(&mut contents, &plan, &rows, store, progress)?;

    progress.enter(Stage::Committing);
    let origin = plan.into_origin();
    if let Some(before) = latest.as_ref().filter(|_| !request.allow_resplit) {
        resplit::check(before, &contents, &origin)?;
    }
    let obsolete = [fresh, obsolete(earlier, &contents)].concat();
    let version = writer.commit(contents, Action::Build(&origin))?;
    writer.remove(&obsolete)?;
    HashCache::tidy(writer, &hashes)?;

    let summary = &version.record().summary;
    report.version = version.version();
    report.committed = latest.is_none_or(|before| before.version() != report.version);
    report.removed = if report.committed { summary.rows_removed } else { 0 };
    (report.audio_seconds, report.bytes) = (summary.seconds, summary.bytes);
    Ok(report)
}

/// The rows that were built, and those that failed.
pub(crate) fn built_and_rejected(plan: &BuildPlan, stats: &ShardStats) -> (Vec<u32>, Vec<Reject>) {
    let failed: HashSet<_> = stats.failures.iter().map(|(row, _)| row).collect();
    let mut rejects = plan.unreadable.clone();
    rejects.extend(stats.failures.iter().map(|(row, reason)| plan.reject(*row, reason.clone())));
    rejects.sort();
    (plan.rows.iter().copied().filter(|row| !failed.contains(row)).collect(), rejects)
}

fn assemble(
    plan: &BuildPlan,
    cells: CellIndex,
    rows: &[u32],
    rejects: Vec<Reject>,
) -> Result<Contents> {
    let cell_plan = &plan.cell_plan;
    let kept = (rows.len() < cell_plan.inputs.num_rows()).then(|| UInt32Array::from(rows.to_vec()));
    let (mut columns, mut all_keys) = (Vec::new(), Vec::new());
    for (index, output) in cell_plan.program.outputs().iter().enumerate() {
        let values = match cell_plan.columns.iter().position(|column| column.output == index) {
            Some(column) => {
                let keys: Vec<_> = rows.par_iter().map(|&row| cell_plan.key(column, row)).collect();
                all_keys.push((output.name.clone(), CellKey::column(&keys)));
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

/// Attaches the hashes and locations of the version's audio files, and returns the files' entries
/// for the hash cache.
fn attach(
    contents: &mut Contents,
    plan: &BuildPlan,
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
    Ok(plan.cell_plan.audio_files.cache_entries().chain(referenced.cache_entries()).collect_vec())
}

/// The paths of the earlier checkpoints that committing `contents` makes obsolete.
fn obsolete(mut earlier: Vec<Checkpoint>, contents: &Contents) -> Vec<PathBuf> {
    if !earlier.is_empty() {
        let committed =
            contents.keys.iter().flat_map(|(_, keys)| CellKey::all_in(keys)).flatten().collect();
        earlier.retain(|checkpoint| checkpoint.is_committed(&committed));
    }
    earlier.into_iter().map(|checkpoint| checkpoint.path).collect()
}
