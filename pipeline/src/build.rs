//! A build from start to end: plan, compute what is missing, check, commit.

use std::path::PathBuf;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_datasets::store::{
    Action, Attachment, Contents, HashCache, Reject, Snapshot, Store, storable,
};

use crate::cells::Cells;
use crate::crew::Crew;
use crate::error::Result;
use crate::keys::Key;
use crate::outcome::{Outcome, Tally};
use crate::plan::Plan;
use crate::receipt::Receipt;
use crate::referenced::Referenced;
use crate::remote::{self, Driver};
use crate::resplit::{self, Locations};
use crate::terms::Terms;
use crate::{BuildReport, BuildRequest, Progress, Stage, guards, shard};

/// Builds a dataset, or brings it up to date. The result equals a build from nothing.
///
/// Work that is finished is kept whatever stops the build, and the dataset's versions stay whole.
pub fn build(request: &BuildRequest, progress: &Progress) -> Result<BuildReport> {
    request.check()?;
    if request.shard.is_some() {
        return build_share(request, progress);
    }
    let driver = request.cluster.as_deref().map(Driver::connect).transpose()?;
    let (writer, latest, plan) = begin(request, progress, |store| progress.lock(store))?;
    let store = writer.store();
    remote::withdraw_orders(store)?;

    let earlier = Receipt::read_all(store)?;
    let mut cells = Cells::load(store, &earlier)?;
    let Outcome { receipts, tally } = compute(request, &plan, &cells, store, driver, progress)?;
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
    HashCache::tidy(&writer, &hashes)?;

    let summary = &version.record().summary;
    report.version = version.version();
    report.committed = latest.is_none_or(|before| before.version() != report.version);
    report.removed = if report.committed { summary.rows_removed } else { 0 };
    (report.audio_seconds, report.bytes) = (summary.seconds, summary.bytes);
    Ok(report)
}

/// Leaves the receipts of one share of the rows, beside the jobs that do the others.
fn build_share(request: &BuildRequest, progress: &Progress) -> Result<BuildReport> {
    let join =
        |store: &Store| Ok((store.clone(), progress.wait_for(|go_on| store.contribute(go_on))?));
    let ((store, _contributor), latest, plan) = begin(request, progress, join)?;
    let cells = Cells::load(&store, &Receipt::read_all(&store)?)?;
    let tally = compute(request, &plan, &cells, &store, None, progress)?.tally;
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
    driver: Option<Driver>,
    progress: &Progress,
) -> Result<Outcome> {
    let tasks = &shard::tasks(&plan.job, plan.rows_in_doubt(cells));
    if tasks.is_empty() {
        return Ok(Outcome::default());
    }
    let (total_cost, max_rejects) = (shard::total_cost(tasks), request.max_rejects);
    let crew = Crew { plan, tasks, total_cost, cells, store, progress, max_rejects };
    progress.begin_computing(tasks.len());
    let outcome = match driver {
        Some(driver) => driver.run(&crew),
        None => crew.run(request.threads),
    };
    let saved = plan.job.recordings.cache.save(store);
    let outcome = outcome?;
    if let overruns @ 1.. = outcome.tally.overruns {
        progress.warn(format!(
            "{overruns} of the clips ran past the end of their recording, and are shorter than the manifest states"
        ));
    }
    saved?;
    progress.check_cancelled().map(|()| outcome)
}

/// The rows that were built, and those that failed.
fn sort_out(plan: &Plan, tally: &Tally) -> (Vec<u32>, Vec<Reject>) {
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
