//! Commits existing and new cells as the next version, unless a guard refuses it.

mod assembler;
mod locations;
mod referenced;
mod resplit;

use std::path::PathBuf;

use rayon::prelude::*;
use wavefeed_store::{
    Action, Attachment, CellKey, Checkpoint, Contents, HashCache, Origin, Phase, Store,
};

pub(crate) use self::assembler::Assembler;
use crate::context::BuildContext;
use crate::error::{BuildError, Result};
use crate::{BuildReport, guards};

/// The next version, before its added columns.
pub(crate) struct Draft {
    pub(crate) contents: Contents,
    pub(crate) origin: Origin,
    pub(crate) report: BuildReport,
    /// Whether the recipe ran, as it does unless only added columns change.
    pub(crate) is_built: bool,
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
        Ok(Some(Self { contents: latest.contents()?, origin, report, is_built: false }))
    }

    /// A draft of the recipe's new rows, unless a guard refuses them.
    pub(crate) fn built(
        context: &BuildContext<'_>,
        contents: Contents,
        origin: Origin,
        report: BuildReport,
    ) -> Result<Self> {
        let (request, latest) = (context.request, context.latest.as_ref());
        if !request.allow_shrink {
            guards::check_shrink(latest, contents.rows.rows() as u64)?;
        }
        if let Some(before) = latest.filter(|_| !request.allow_resplit) {
            resplit::check(before, &contents, &origin)?;
        }
        Ok(Self { contents, origin, report, is_built: true })
    }
}

/// Commits a draft, and removes the checkpoints that are no longer needed.
pub(crate) fn commit(mut context: BuildContext<'_>, draft: Draft) -> Result<BuildReport> {
    context.progress.enter(Phase::Committing);
    context.cells = None;
    let Draft { mut contents, origin, mut report, is_built } = draft;
    let writer = context.writer.take().ok_or_else(|| {
        BuildError::Request("a dry run or one task of a job array cannot commit".into())
    })?;
    if let Some(table) = context.function_rejects.to_table()? {
        contents.attachments.insert(Attachment::FunctionRejects.to_string(), table);
    }
    let obsolete = obsolete(writer.store(), &context.earlier, &contents)?;
    let version = writer.commit(contents, Action::Build(&origin))?;
    writer.remove(&[obsolete.as_slice(), &context.fresh].concat())?;
    if is_built {
        HashCache::tidy(&writer, context.hashes()?)?;
    }

    let summary = &version.record().summary;
    report.version = version.version();
    report.committed = context.latest.is_none_or(|before| before.version() != report.version);
    report.removed = if report.committed { summary.rows_removed } else { 0 };
    (report.audio_seconds, report.bytes) = (summary.seconds, summary.bytes);
    Ok(report)
}

/// The paths of the `earlier` checkpoints that committing `contents` makes obsolete.
fn obsolete(store: &Store, earlier: &[String], contents: &Contents) -> Result<Vec<PathBuf>> {
    if earlier.is_empty() {
        return Ok(Vec::new());
    }
    let short = |key: CellKey| (u128::from_be_bytes(key.0) >> 64) as u64;
    let mut committed = Vec::new();
    for part in contents.keys()?.parts() {
        committed.extend(part?.columns().iter().flat_map(CellKey::all_in).flatten().map(short));
    }
    for cells in contents.stage_cells() {
        committed.extend(CellKey::all_in(&cells.keys).flatten().map(short));
    }
    committed.par_sort_unstable();
    let check = |name: &String| -> Result<_> {
        let checkpoint = Checkpoint::read(store, name)?;
        let is_obsolete =
            checkpoint.is_committed(|key| committed.binary_search(&short(key)).is_ok());
        Ok(is_obsolete.then_some(checkpoint.path))
    };
    let paths = wavefeed_files::try_concurrently(earlier, store.is_remote(), check)?;
    Ok(paths.into_iter().flatten().collect())
}
