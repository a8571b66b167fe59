//! Runs shards: computes their missing cells, appends them to packs, and leaves receipts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, new_null_array};
use arrow::compute::concat;
use rayon::ThreadPoolBuilder;
use wavefeed_datasets::store::{KEY, PackWriter, Store, storable, tensors};
use wavefeed_udfs::{TENSOR, TensorBuilder};

use crate::cells::Cells;
use crate::error::Result;
use crate::job::Job;
use crate::receipt::Receipt;
use crate::shard::{self, Task};
use crate::{MaxRejects, Progress};

/// The cost of the rows that go through the program together. Their values stay in the cache of
/// one core, and memory is bounded whatever the corpus.
const BATCH_COST: f64 = 8.0;

/// A shard that takes longer than this leaves a receipt on the way.
const RECEIPT_EVERY: Duration = Duration::from_secs(3);

/// When this many rows have failed and none has not, the rest will fail too.
const HOPELESS_ROWS: usize = 2000;

/// What running some shards gave.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub(crate) receipts: Vec<Receipt>,
    pub(crate) failures: Vec<(u32, String)>,
    /// Each batch's columns and its number of rows.
    pub(crate) batches: Vec<(Vec<usize>, u64)>,
    pub(crate) bytes: u64,
}

/// What the threads of one build share.
pub(crate) struct Crew<'a> {
    pub(crate) job: &'a Job,
    pub(crate) cells: &'a Cells,
    pub(crate) store: &'a Store,
    pub(crate) progress: &'a Progress,
    pub(crate) max_rejects: MaxRejects,
}

/// A pack and a receipt in the making.
struct Batches {
    pack: PackWriter,
    /// For each batch and each of the job's columns, its keys and its cells.
    parts: Vec<Vec<[ArrayRef; 2]>>,
    started: Instant,
}

impl Crew<'_> {
    /// Runs the tasks on `threads` threads, each taking the next shard when it is free.
    pub(crate) fn run(&self, tasks: &[Task], threads: usize) -> Result<Vec<Outcome>> {
        let (shards, next, stopped) =
            (shard::cut(tasks, threads), AtomicUsize::new(0), AtomicBool::new(false));
        let total_cost = shard::total_cost(tasks);
        self.progress.begin_computing(tasks.len());
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads.min(shards.len()).max(1))
            .stack_size(8 << 20)
            .build()?;
        let outcomes = pool.broadcast(|_| {
            let mine = std::iter::from_fn(|| shards.get(next.fetch_add(1, Relaxed)).copied());
            self.work(mine, total_cost, &stopped).inspect_err(|_| stopped.store(true, Relaxed))
        });
        self.job.program.context().close_files();
        self.job.keys.recordings.save_new(self.store)?;
        let outcomes = outcomes.into_iter().collect::<Result<_>>()?;
        self.progress.check_cancelled().map(|()| outcomes)
    }

    fn work<'t>(
        &self,
        shards: impl Iterator<Item = &'t [Task]>,
        total_cost: f64,
        stopped: &AtomicBool,
    ) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        // A second thread waits for the disk, while this one goes on to the next shard.
        let (finished, to_seal) = crossbeam_channel::bounded::<Batches>(1);
        thread::scope(|scope| {
            let sealer = scope.spawn(|| {
                to_seal.into_iter().map(|batches| self.seal(batches)).collect::<Result<Vec<_>>>()
            });
            let mut current = self.begin();
            let batches = shards.flat_map(|shard| {
                let last = shard.last().map(|task| task.row);
                shard::runs(shard, BATCH_COST)
                    .map(move |batch| (batch, batch.last().map(|task| task.row) == last))
            });
            let compute_all = || -> Result<()> {
                for (batch, ends_shard) in batches {
                    let failures_before = outcome.failures.len();
                    self.run_batch(batch, &mut current, &mut outcome)?;
                    let failed = outcome.failures.len() - failures_before;
                    let go_on = self.report(batch, failed, total_cost) && !stopped.load(Relaxed);
                    if ends_shard || !go_on || current.started.elapsed() > RECEIPT_EVERY {
                        outcome.bytes += current.pack.size();
                        // The sealer hangs up only when it has failed, and will say why.
                        if finished.send(std::mem::replace(&mut current, self.begin())).is_err()
                            || !go_on
                        {
                            break;
                        }
                    }
                }
                drop(finished);
                Ok(())
            };
            let computed = compute_all();
            let receipts = sealer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            outcome.receipts = receipts?.into_iter().flatten().collect();
            computed
        })?;
        Ok(outcome)
    }

    fn begin(&self) -> Batches {
        Batches { pack: PackWriter::new(self.store), parts: Vec::new(), started: Instant::now() }
    }

    /// Counts a finished batch, and says whether the build should go on.
    fn report(&self, batch: &[Task], failed: usize, total_cost: f64) -> bool {
        let decoded = self.job.program.context().decoded_seconds();
        let status = self.progress.advance(
            batch.len(),
            failed,
            shard::total_cost(batch) / total_cost,
            decoded,
        );
        let is_hopeless = status.rows_rejected == status.rows_done
            && status.rows_done >= HOPELESS_ROWS
            && !self
                .max_rejects
                .allows(status.rows_rejected, self.job.rows.len() + self.job.unreadable.len());
        !is_hopeless && self.progress.check_cancelled().is_ok()
    }

    fn run_batch(&self, batch: &[Task], into: &mut Batches, outcome: &mut Outcome) -> Result<()> {
        let mut needs: Vec<_> =
            batch.iter().map(|task| (self.job.missing(task.row, self.cells), task.row)).collect();
        needs.retain(|(columns, _)| !columns.is_empty());
        needs.sort_by(|a, b| a.0.cmp(&b.0));
        for alike in needs.chunk_by(|a, b| a.0 == b.0) {
            let rows: Vec<_> = alike.iter().map(|(_, row)| *row).collect();
            self.run_rows(&rows, &alike[0].0, into, outcome)?;
        }
        Ok(())
    }

    /// When rows fail together, they run singly to find the rejects.
    fn run_rows(
        &self,
        rows: &[u32],
        columns: &[usize],
        into: &mut Batches,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let mut values = match (self.job.compute(rows, columns), rows) {
            (Ok(values), _) => values.into_iter(),
            (Err(reason), &[row]) => {
                outcome.failures.push((row, reason));
                return Ok(());
            }
            (Err(_), _) => {
                return rows
                    .chunks(1)
                    .try_for_each(|row| self.run_rows(row, columns, into, outcome));
            }
        };
        let mut part = Vec::new();
        for &column in &self.job.columns {
            part.push(match columns.contains(&column).then(|| values.next()).flatten() {
                Some(values) => {
                    let keys = FixedSizeBinaryArray::try_from_iter(
                        rows.iter().map(|&row| self.job.key(column, row).to_bytes()),
                    )?;
                    [Arc::new(keys), self.store_payloads(values, &mut into.pack)?]
                }
                None => [KEY, storable(&self.job.output(column).data_type)]
                    .map(|data_type| new_null_array(&data_type, rows.len())),
            });
        }
        into.parts.push(part);
        outcome.batches.push((columns.to_vec(), rows.len() as u64));
        Ok(())
    }

    fn store_payloads(&self, values: ArrayRef, pack: &mut PackWriter) -> Result<ArrayRef> {
        if *values.data_type() != TENSOR {
            return Ok(values);
        }
        let mut stored = TensorBuilder::with_capacity(values.len());
        for tensor in tensors(&values) {
            match tensor {
                Some(tensor) => stored.push_stored(
                    tensor.format(),
                    &pack.append(&tensor.bytes(self.job.program.context().packs())?)?,
                ),
                None => stored.push_null(),
            }
        }
        Ok(stored.finish())
    }

    /// Syncs a pack, and only then writes the receipt that points into it.
    fn seal(&self, batches: Batches) -> Result<Option<Receipt>> {
        self.job.keys.recordings.save_new(self.store)?;
        if batches.parts.is_empty() {
            return Ok(None);
        }
        let joined = |column: usize, side: usize| -> Result<ArrayRef> {
            let joined = concat(
                &batches.parts.iter().map(|part| part[column][side].as_ref()).collect::<Vec<_>>(),
            )?;
            // Each batch's references sit in a buffer of their own that is mostly empty.
            Ok(joined
                .as_binary_view_opt()
                .map_or(joined.clone(), |references| Arc::new(references.gc())))
        };
        let columns: Result<Vec<_>> = (0..self.job.columns.len())
            .map(|column| Ok([joined(column, 0)?, joined(column, 1)?]))
            .collect();
        let receipt = Receipt::new(columns?)?;
        batches.pack.finish()?;
        receipt.write(self.store)?;
        Ok(Some(receipt))
    }
}
