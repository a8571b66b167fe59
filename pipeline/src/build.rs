//! A build from start to end: plan, compute what is missing, check, commit.

use wavefeed_store::{Progress, Receipt, Snapshot, Store};

use crate::commit::{Computed, commit, sort_out};
use crate::error::Result;
use crate::plan::{Cells, Plan, Terms};
use crate::run::{Executor, Outcome, Work, shard};
use crate::{BuildReport, BuildRequest};

/// Plans a build, has `executor` compute the missing cells, and commits. The request must have
/// passed [`BuildRequest::check`].
pub fn build(
    request: &BuildRequest,
    executor: &mut dyn Executor,
    progress: &Progress,
) -> Result<BuildReport> {
    if request.shard.is_some() {
        return build_share(request, executor, progress);
    }
    let (writer, latest, plan) = begin(request, progress, |store| Ok(progress.lock(store)?))?;
    let store = writer.store();
    store.withdraw_work()?;
    let earlier = Receipt::read_all(store)?;
    let cells = Cells::load(store, &earlier)?;
    let outcome = compute(request, &plan, &cells, store, executor, progress)?;
    commit(request, &writer, latest, plan, Computed { cells, earlier, outcome }, progress)
}

/// Leaves the receipts of one share of the rows, beside the jobs that do the others.
fn build_share(
    request: &BuildRequest,
    executor: &mut dyn Executor,
    progress: &Progress,
) -> Result<BuildReport> {
    let join =
        |store: &Store| Ok((store.clone(), progress.wait_for(|go_on| store.contribute(go_on))?));
    let ((store, _contributor), latest, plan) = begin(request, progress, join)?;
    let cells = Cells::load(&store, &Receipt::read_all(&store)?)?;
    let tally = compute(request, &plan, &cells, &store, executor, progress)?.tally;
    let (rows, rejects) = sort_out(&plan, &tally);
    request.max_rejects.check(&rejects, plan.all_rows)?;
    Ok(BuildReport {
        version: latest.as_ref().map_or(0, Snapshot::version),
        audio_seconds: progress.snapshot().audio_seconds,
        bytes: tally.bytes,
        ..BuildReport::new(&plan.job, &tally, rows.len(), &rejects)
    })
}

/// Locks and plans. A dataset that exists is locked before its record is read; a new one gets no
/// folder until its recipe is known to plan.
fn begin<Lock>(
    request: &BuildRequest,
    progress: &Progress,
    lock: impl Fn(&Store) -> Result<Lock>,
) -> Result<(Lock, Option<Snapshot>, Plan)> {
    let plan = |store, latest| Plan::new(&Terms::new(request, latest, progress)?, store, progress);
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

/// A build goes on from an earlier version than the newest if it must, whose recipe may be older.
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
    plan: &Plan,
    cells: &Cells,
    store: &Store,
    executor: &mut dyn Executor,
    progress: &Progress,
) -> Result<Outcome> {
    let tasks = &shard::tasks(&plan.job, plan.rows_in_doubt(cells));
    if tasks.is_empty() {
        return Ok(Outcome::default());
    }
    let work = Work {
        job: &plan.job,
        tasks,
        cells,
        store,
        progress,
        total_cost: shard::total_cost(tasks),
        all_rows: plan.all_rows,
        max_rejects: request.max_rejects,
    };
    progress.begin_computing(tasks.len());
    let outcome = executor.run(&work);
    let saved = plan.job.recordings.cache.save(store);
    let outcome = outcome?;
    if let overruns @ 1.. = outcome.tally.overruns {
        progress.warn(format!(
            "{overruns} of the clips ran past the end of their recording, and are shorter than the manifest states"
        ));
    }
    saved?;
    progress.check_cancelled()?;
    Ok(outcome)
}
