//! Cuts the rows that need work into shards of about equal cost.

use rayon::prelude::*;
use wavefeed_tensor::{AudioRef, Leaf, Leaves, holds_reference};

use crate::plan::{AudioFile, CellPlan};

/// Costs are in seconds of audio. A file of unknown length is assumed to be 16-bit mono at 16 kHz.
const BYTES_PER_SECOND: f64 = 32_000.0;

/// The fixed cost of a row, on top of its audio.
const ROW_COST: f64 = 0.05;

/// Enough shards that no thread idles long at the end, and that even a short build loses little
/// work when it is killed.
const SHARDS_PER_THREAD: f64 = 24.0;

const SHARD_COSTS: (f64, f64) = (2.0, 3600.0);

/// Each of the last shards is cut into this many smaller ones.
const TAIL_PARTS: f64 = 6.0;

/// A row and its estimated cost.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    /// The row's position among the plan's inputs.
    pub row: u32,
    pub(crate) cost: f32,
}

/// The rows that one thread computes in one go.
#[derive(Clone, Copy, Debug)]
pub struct Shard<'a> {
    pub(crate) tasks: &'a [Task],
    /// Whether the program must run on all the rows at once, to fill a model's batch.
    pub(crate) is_one_batch: bool,
}

pub(crate) fn total_cost(tasks: &[Task]) -> f64 {
    tasks.iter().map(|task| f64::from(task.cost)).sum()
}

/// The rows as tasks, with each recording's segments together and in order.
pub fn tasks(cell_plan: &CellPlan, mut rows: Vec<u32>) -> Vec<Task> {
    let leaves = |&input: &usize| Some((input, Leaves::new(cell_plan.inputs.column(input))?));
    let inputs = Vec::from_iter(cell_plan.used.iter().filter_map(leaves));
    let has_references = |input| holds_reference(cell_plan.inputs.column(input).data_type());
    if let Some((_, references)) = inputs.iter().find(|(input, _)| has_references(*input)) {
        rows.par_sort_by_cached_key(|&row| {
            let index = cell_plan.audio_files.indices_in(row).next();
            // Non-negative floats sort in the same order as their bits.
            references
                .first_reference(row as usize)
                .map(|audio| (index, audio.row, audio.start.unwrap_or(0.0).to_bits()))
        });
    }
    rows.into_par_iter()
        .map(|row| Task { row, cost: cost(cell_plan, &inputs, row as usize) as f32 })
        .collect()
}

/// Cuts the tasks into shards, the costliest first so that no huge file is left for last.
pub fn cut(tasks: &[Task], threads: usize) -> Vec<&[Task]> {
    let budget = (total_cost(tasks) / (threads as f64 * SHARDS_PER_THREAD))
        .clamp(SHARD_COSTS.0, SHARD_COSTS.1);
    let mut shards: Vec<_> = runs(tasks, budget).collect();
    shards
        .sort_by_cached_key(|shard| std::cmp::Reverse((total_cost(shard) / budget).ceil() as u64));
    shards
}

/// Cuts the last `threads` shards into smaller ones, so that the threads finish together.
pub(crate) fn taper(mut shards: Vec<&[Task]>, threads: usize) -> Vec<&[Task]> {
    let last = shards.split_off(shards.len().saturating_sub(threads));
    let parts = |shard| runs(shard, (total_cost(shard) / TAIL_PARTS).max(SHARD_COSTS.0));
    shards.extend(last.into_iter().flat_map(parts));
    shards
}

/// Groups consecutive tasks up to a total cost of `budget`. A costlier task forms its own group.
pub(crate) fn runs(mut tasks: &[Task], budget: f64) -> impl Iterator<Item = &[Task]> {
    std::iter::from_fn(move || {
        let mut spent = 0.0;
        let fits = |task: &&Task| {
            spent += f64::from(task.cost);
            spent <= budget
        };
        let count = tasks.iter().take_while(fits).count().max(1);
        tasks.split_off(..count)
    })
}

/// `inputs` has the position and the reader of each input that holds audio.
fn cost(cell_plan: &CellPlan, inputs: &[(usize, Leaves<'_>)], row: usize) -> f64 {
    let mut cost = ROW_COST;
    for (input, leaves) in inputs {
        let mut files = cell_plan.audio_files.all_at(*input, row);
        leaves.visit(row, &mut |leaf| match leaf {
            Some(Leaf::Tensor(tensor)) => cost += tensor.format().seconds(),
            Some(Leaf::Reference(audio)) => {
                let mut own = files.by_ref().take(1 + audio.extension.more_channels.len());
                cost += own.next().and_then(|file| seconds(&audio, file)).unwrap_or(0.0);
                own.for_each(drop);
            }
            None => {}
        });
    }
    cost
}

fn seconds(audio: &AudioRef<'_>, file: &AudioFile) -> Option<f64> {
    let whole = file.size()? as f64 / BYTES_PER_SECOND;
    let stated = audio.duration.filter(|seconds| (0.0..1e6).contains(seconds));
    Some(stated.unwrap_or(if audio.row.is_some() { whole / f64::from(file.uses()) } else { whole }))
}
