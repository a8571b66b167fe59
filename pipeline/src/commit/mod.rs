//! Commits existing and new cells as the next version, unless a guard refuses it.

mod referenced;
mod resplit;

use std::path::PathBuf;

use itertools::Itertools;
use wavefeed_store::{
    Action, Attachment, CellKey, Checkpoint, Contents, HashCache, Origin, Phase, Progress, Store,
};

use self::referenced::Referenced;
use self::resplit::Locations;
use crate::context::BuildContext;
use crate::error::{BuildError, Result};
use crate::plan::BuildPlan;
use crate::{BuildReport, guards};

/// The next version, before its added columns.
pub(crate) struct Draft {
    pub(crate) contents: Contents,
    pub(crate) origin: Origin,
    pub(crate) report: BuildReport,
    /// The entries of the hash cache that are in use, or `None` if the sources were not read.
    pub(crate) hashes: Option<Vec<[u128; 2]>>,
}

impl Draft {
    /// The newest version, if the request only adds or drops columns. Its sources are not needed.
    pub(crate) fn stored(context: &BuildContext<'_>) -> Result<Option<Self>> {
        let latest = context.latest.as_ref().filter(|_| context.request.only_changes_columns());
        let Some(latest) = latest else { return Ok(None) };
        let (origin, summary) = (latest.record().origin.clone(), &latest.record().summary);
        let report = BuildReport {
            rows: summary.rows,
            reused: summary.rows,
            rejected: summary.rejected,
            audio_seconds: summary.seconds,
            bytes: summary.bytes,
            ..BuildReport::default()
        };
        Ok(Some(Self { contents: latest.contents()?, origin, report, hashes: None }))
    }

    /// Checks and completes the `contents` that were assembled from these rows of a plan.
    pub(crate) fn built(
        context: &BuildContext<'_>,
        plan: BuildPlan,
        rows: &[u32],
        mut contents: Contents,
        report: BuildReport,
    ) -> Result<Self> {
        let (request, latest) = (context.request, context.latest.as_ref());
        if !request.allow_shrink {
            guards::check_shrink(latest, rows.len() as u64)?;
        }
        let store = context.store.as_ref().ok_or_else(unlocked)?;
        let hashes = attach(&mut contents, &plan, rows, store, context.progress)?;
        let origin = plan.origin;
        if let Some(before) = latest.filter(|_| !request.allow_resplit) {
            resplit::check(before, &contents, &origin)?;
        }
        Ok(Self { contents, origin, report, hashes: Some(hashes) })
    }
}

/// Commits a draft, and removes the checkpoints that are no longer needed.
pub(crate) fn commit(mut context: BuildContext<'_>, draft: Draft) -> Result<BuildReport> {
    context.progress.enter(Phase::Committing);
    context.free_cells();
    let (writer, Draft { mut contents, origin, mut report, hashes }) =
        (context.writer.as_ref().ok_or_else(unlocked)?, draft);
    contents.keys.sort_by(|a, b| a.0.cmp(&b.0));
    if let Some(table) = context.function_rejects.to_table()? {
        contents.attachments.insert(Attachment::FunctionRejects.to_string(), table);
    }
    let obsolete = [context.fresh, obsolete(context.earlier, &contents)].concat();
    let version = writer.commit(contents, Action::Build(&origin))?;
    writer.remove(&obsolete)?;
    hashes.map_or(Ok(()), |hashes| HashCache::tidy(writer, &hashes))?;

    let summary = &version.record().summary;
    report.version = version.version();
    report.committed = context.latest.is_none_or(|before| before.version() != report.version);
    report.removed = if report.committed { summary.rows_removed } else { 0 };
    (report.audio_seconds, report.bytes) = (summary.seconds, summary.bytes);
    Ok(report)
}

fn unlocked() -> BuildError {
    BuildError::Request("a dry run or one task of a job array cannot commit".into())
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
    if let Some(locations) = Locations::of(&plan.clips.cell_plan, rows, clips, &referenced)? {
        attachments.insert(Attachment::Locations.to_string(), locations.to_table()?);
    }
    let mut hashes = plan.clips.cell_plan.audio_files.cache_entries().collect_vec();
    hashes.extend(referenced.cache_entries().chain(plan.staged.hashes.iter().copied()));
    Ok(hashes)
}

/// The paths of the earlier checkpoints that committing `contents` makes obsolete.
fn obsolete(mut earlier: Vec<Checkpoint>, contents: &Contents) -> Vec<PathBuf> {
    if !earlier.is_empty() {
        let mut keys = contents.stage_cells().map(|cells| cells.keys).collect_vec();
        keys.extend(contents.keys.iter().map(|(_, keys)| keys.clone()));
        let committed = keys.iter().flat_map(CellKey::all_in).flatten().collect();
        earlier.retain(|checkpoint| checkpoint.is_committed(&committed));
    }
    earlier.into_iter().map(|checkpoint| checkpoint.path).collect()
}
