//! A build from start to end: plan, compute what is missing, check, commit.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeBinaryArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use rayon::prelude::*;
use wavefeed_datasets::store::{Contents, Reject, Snapshot, Store, storable};

use crate::cells::Cells;
use crate::error::Result;
use crate::job::Job;
use crate::receipt::Receipt;
use crate::request::Order;
use crate::worker::{Crew, Outcome};
use crate::{BuildReport, BuildRequest, Progress, Stage, guards, shard};

/// Builds a dataset, or brings it up to date. The result equals a build from nothing.
///
/// Work that is finished is kept whatever stops the build, and the dataset's versions stay whole.
pub fn build(request: &BuildRequest, progress: &Progress) -> Result<BuildReport> {
    // A dataset that exists is locked before its record is read; a new one gets no folder until
    // its recipe is known to plan.
    let early = Store::find(&request.dataset)?.map(|store| progress.lock(&store)).transpose()?;
    let store = early.as_ref().map(|writer| writer.store());
    let recorded = store.map(Store::latest).transpose()?.flatten();
    let job = Job::plan(&Order::new(request, recorded.as_ref(), progress)?, store, progress)?;
    let (writer, latest) = match early {
        Some(writer) => (writer, recorded),
        None => {
            let writer = progress.lock(&Store::create(&request.dataset)?)?;
            let latest = writer.store().latest()?;
            (writer, latest)
        }
    };
    let store = writer.store();

    let mut cells = Cells::load(store, latest.as_ref())?;
    let tasks = shard::tasks(&job, job.rows_in_doubt(&cells));
    let threads = request
        .threads
        .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
        .max(1);
    let crew = Crew { job: &job, cells: &cells, store, progress, max_rejects: request.max_rejects };
    let outcomes = if tasks.is_empty() { Vec::new() } else { crew.run(&tasks, threads)? };
    outcomes
        .iter()
        .flat_map(|outcome| &outcome.receipts)
        .for_each(|receipt| cells.add_receipt(receipt));

    progress.enter(Stage::Committing);
    let (rows, rejects) = sort_out(&job, &outcomes);
    request.max_rejects.check(&rejects, rows.len() + rejects.len())?;
    if !request.allow_shrink {
        guards::check_shrink(latest.as_ref(), rows.len() as u64)?;
    }
    let reject_examples = rejects.iter().take(3).cloned().collect();
    let contents = assemble(&job, cells, rows, rejects)?;
    let version = writer.commit(contents, job.origin.clone(), "build")?;
    Receipt::remove_all(store)?;
    job.keys.recordings.prune_cache(store)?;
    Ok(BuildReport { reject_examples, ..report(&job, &outcomes, latest.as_ref(), &version) })
}

/// The rows that were built, and those that failed.
fn sort_out(job: &Job, outcomes: &[Outcome]) -> (Vec<u32>, Vec<Reject>) {
    let failures = || outcomes.iter().flat_map(|outcome| &outcome.failures);
    let failed: HashSet<_> = failures().map(|(row, _)| row).collect();
    let mut rejects = job.unreadable.clone();
    rejects.extend(failures().map(|(row, reason)| job.reject(*row, reason.clone())));
    rejects.sort();
    (job.rows.iter().copied().filter(|row| !failed.contains(row)).collect(), rejects)
}

fn assemble(job: &Job, cells: Cells, rows: Vec<u32>, rejects: Vec<Reject>) -> Result<Contents> {
    let kept = (rows.len() < job.inputs.num_rows()).then(|| UInt32Array::from(rows.clone()));
    let (mut columns, mut all_keys) = (Vec::new(), Vec::new());
    for (column, output) in job.program.outputs().iter().enumerate() {
        let values = if job.columns.contains(&column) {
            let keys: Vec<_> = rows.par_iter().map(|&row| job.key(column, row)).collect();
            let bytes = keys.iter().map(|key| Some(key.to_bytes()));
            all_keys.push((
                output.name.clone(),
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 16)?)
                    as ArrayRef,
            ));
            cells.gather(&keys, &storable(&output.data_type))?
        } else {
            let all = job.plain_column(output)?;
            kept.as_ref().map_or(Ok(all.clone()), |kept| take(&all, kept, None))?
        };
        columns.push((&output.name, values, true));
    }
    all_keys.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Contents {
        rows: RecordBatch::try_from_iter_with_nullable(columns)?,
        keys: all_keys,
        rejects,
    })
}

fn report(
    job: &Job,
    outcomes: &[Outcome],
    before: Option<&Snapshot>,
    after: &Snapshot,
) -> BuildReport {
    let summary = &after.record().summary;
    let committed = before.is_none_or(|before| before.version() != after.version());
    let mut report = BuildReport {
        version: after.version(),
        committed,
        rows: summary.rows,
        removed: if committed { summary.rows_removed } else { 0 },
        rejected: summary.rejected,
        audio_seconds: summary.seconds,
        bytes: summary.bytes,
        bytes_written: outcomes.iter().map(|outcome| outcome.bytes).sum(),
        ..BuildReport::default()
    };
    report.count_cells(
        job,
        outcomes
            .iter()
            .flat_map(|outcome| &outcome.batches)
            .map(|(columns, rows)| (columns.as_slice(), *rows)),
    );
    report
}
