//! A build from start to end: plan, compute what is missing, check, commit.

use wavefeed_store::{Checkpoint, Progress, Snapshot, Store};

use crate::commit::{Computed, built_and_rejected, commit};
use crate::error::{BuildError, Result};
use crate::plan::{BuildPlan, CellIndex, ResolvedRequest};
use crate::run::{Executor, FunctionFailure, ShardOutput, Work, shard};
use crate::{BuildReport, BuildRequest, function_rejects};

/// Plans a build, has `executor` compute the missing cells, and commits. The request must have
/// passed [`BuildRequest::check`].
pub fn build(
    request: &BuildRequest,
    executor: &mut dyn Executor,
    progress: &Progress,
) -> Result<BuildReport> {
    if request.shard.is_some() {
        return build_slice(request, executor, progress);
    }
    let (writer, latest, plan) = begin(request, progress, |store| Ok(progress.lock(store)?))?;
    let store = writer.store();
    store.remove_work()?;
    let earlier = Checkpoint::read_all(store)?;
    let cells = CellIndex::load(store, &earlier)?;
    let output = compute(request, &plan, latest.as_ref(), &cells, store, executor, progress)?;
    commit(request, &writer, latest, plan, Computed { cells, earlier, output }, progress)
}

/// Computes one slice of the rows for `--shard K/N`, and writes checkpoints without committing.
/// Other slices may run at the same time.
fn build_slice(
    request: &BuildRequest,
    executor: &mut dyn Executor,
    progress: &Progress,
) -> Result<BuildReport> {
    let join =
        |store: &Store| Ok((store.clone(), progress.wait_for(|go_on| store.contribute(go_on))?));
    let ((store, _contributor), latest, plan) = begin(request, progress, join)?;
    let cells = CellIndex::load(&store, &Checkpoint::read_all(&store)?)?;
    let stats = compute(request, &plan, latest.as_ref(), &cells, &store, executor, progress)?.stats;
    let (rows, rejects) = built_and_rejected(&plan, &stats);
    request.max_rejects.check(&rejects, plan.all_rows)?;
    Ok(BuildReport {
        version: latest.as_ref().map_or(0, Snapshot::version),
        audio_seconds: progress.snapshot().audio_seconds,
        bytes: stats.bytes,
        ..BuildReport::new(&plan.cell_plan, &stats, rows.len(), &rejects)
    })
}

/// Locks the dataset and plans the build. An existing dataset is locked before its record is read.
/// A new dataset's folder is created only after planning succeeds.
fn begin<Lock>(
    request: &BuildRequest,
    progress: &Progress,
    lock: impl Fn(&Store) -> Result<Lock>,
) -> Result<(Lock, Option<Snapshot>, BuildPlan)> {
    let plan = |store, latest| {
        BuildPlan::new(&ResolvedRequest::new(request, latest, progress)?, store, progress)
    };
    if let Some(store) = Store::find(&request.dataset)? {
        let (lock, latest) = (lock(&store)?, store.latest()?);
        warn_of_unreadable(&store, latest.as_ref(), progress)?;
        let plan = plan(Some(&store), latest.as_ref())?;
        return Ok((lock, latest, plan));
    }
    let plan = plan(None, None)?;
    let store = Store::create(&request.dataset)?;
    Ok((lock(&store)?, store.latest()?, plan))
}

/// Warns if the newest version is unreadable, because the build then continues from an earlier
/// version, whose recipe may be older.
fn warn_of_unreadable(store: &Store, latest: Option<&Snapshot>, progress: &Progress) -> Result<()> {
    if let Some((newest, latest)) = store.numbers()?.pop().zip(latest.map(Snapshot::version))
        && newest != latest
    {
        progress.warn(format!(
            "version {newest} is damaged or was committed by another program, so this build goes on from version {latest}"
        ));
    }
    Ok(())
}

fn compute(
    request: &BuildRequest,
    plan: &BuildPlan,
    latest: Option<&Snapshot>,
    cells: &CellIndex,
    store: &Store,
    executor: &mut dyn Executor,
    progress: &Progress,
) -> Result<ShardOutput> {
    let (mut rows, mut known) = (plan.rows_to_check(cells), ShardOutput::default());
    known.stats.failures = function_rejects::take_known(plan, latest, &mut rows)?;
    let tasks = &shard::tasks(&plan.cell_plan, rows);
    if tasks.is_empty() {
        return Ok(known);
    }
    let work = Work {
        cell_plan: &plan.cell_plan,
        tasks,
        cells,
        store,
        progress,
        total_cost: shard::total_cost(tasks),
        all_rows: plan.all_rows,
        max_rejects: request.max_rejects,
    };
    progress.begin_computing(tasks.len());
    let output = executor.run(&work);
    let saved = plan.cell_plan.audio_files.cache.save(store);
    let mut output = output?;
    if let Some(FunctionFailure { rows, message, cause }) = output.stats.fatal.take() {
        progress.check_cancelled()?;
        let ids = rows.iter().map(|&row| plan.ids.value(row as usize).to_owned()).collect();
        return Err(BuildError::Function { ids, message, cause });
    }
    if let overruns @ 1.. = output.stats.overruns {
        progress.warn(format!(
            "{overruns} of the clips ran past the end of their recording, and are shorter than the manifest states"
        ));
    }
    if let silenced @ 1.. = output.stats.silenced {
        progress.warn(format!(
            "mixing down to mono silenced {silenced} of the clips, because their channels are out of phase; take one channel instead, with channel(x, 0)"
        ));
    }
    saved?;
    progress.check_cancelled()?;
    output.add(known);
    Ok(output)
}
