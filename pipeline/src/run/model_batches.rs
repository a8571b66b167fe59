//! Groups rows so that each user's function that takes batches gets full ones, of like lengths.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use itertools::Itertools;
use wavefeed_files::try_concurrently;
use wavefeed_store::CellKey;
use wavefeed_udfs::Batching;

use super::{Shard, Task};
use crate::error::Result;
use crate::plan::CellPlan;

/// Rows are sorted by length within runs of this many batches. Sorting all rows would scatter the
/// reads of each recording and archive over the whole build.
const SORTED_BATCHES: usize = 128;

/// A group is at most this many times the largest batch, even if another batch is then not full.
const MAX_BATCHES_IN_GROUP: usize = 8;

/// A build's tasks, divided by whether they need a function that takes batches.
#[derive(Debug, Default)]
pub struct Grouped {
    /// Each group must run as one batch of the program.
    groups: Vec<Vec<Task>>,
    /// The tasks that need no such function.
    rest: Vec<Task>,
}

/// The rows of a full group of short rows: 1 if no function takes batches of a fixed size.
pub fn group_rows(cell_plan: &CellPlan) -> usize {
    let mut batchings = batchings(cell_plan, &Vec::from_iter(0..cell_plan.columns.len()));
    batchings.retain(|batching| batching.seconds.is_none());
    rows_in_group(&batchings, 0.0)
}

impl Grouped {
    /// The groups, and then the other tasks as `cut` divides them into shards.
    pub fn shards<'a>(&'a self, cut: impl FnOnce(&'a [Task]) -> Vec<&'a [Task]>) -> Vec<Shard<'a>> {
        let groups = self.groups.iter().map(|tasks| Shard { tasks, is_one_batch: true });
        let rest = cut(&self.rest).into_iter().filter(|tasks| !tasks.is_empty());
        groups.chain(rest.map(|tasks| Shard { tasks, is_one_batch: false })).collect()
    }
}

/// Groups the tasks. `has` says whether a cell exists, and is `None` if none does. `go_on` is
/// called for each row, and its error ends the grouping.
pub fn group(
    cell_plan: &CellPlan,
    tasks: &[Task],
    has: Option<&(dyn Fn(CellKey) -> bool + Sync)>,
    go_on: &(dyn Fn() -> Result<()> + Sync),
) -> Result<Grouped> {
    let all = Vec::from_iter(0..cell_plan.columns.len());
    if batchings(cell_plan, &all).is_empty() {
        return Ok(Grouped { groups: Vec::new(), rest: tasks.to_vec() });
    }
    let is_remote = cell_plan.audio_files.are_remote();
    // The program runs together only rows that lack the same columns.
    let missing = try_concurrently(tasks, is_remote, |task| {
        go_on()?;
        has.map_or_else(|| Ok(all.clone()), |has| cell_plan.missing(task.row, has))
    })?;
    let mut alike = BTreeMap::<_, Vec<Task>>::new();
    let takes_batches = all.iter().map(|&it| !batchings(cell_plan, &[it]).is_empty()).collect_vec();
    for (columns, task) in missing.into_iter().zip(tasks) {
        let is_batched = columns.iter().any(|&column| takes_batches[column]);
        alike.entry(is_batched.then_some(columns)).or_default().push(*task);
    }

    let mut grouped = Grouped { groups: Vec::new(), rest: alike.remove(&None).unwrap_or_default() };
    for (columns, tasks) in alike {
        let columns = columns.unwrap_or_default();
        let outputs = columns.iter().map(|&column| cell_plan.columns[column].output).collect_vec();
        let bound = cell_plan.program.longest_batched_argument(&cell_plan.inputs, &outputs);
        let measure = |task: &Task| {
            let seconds = bound(task.row as usize).unwrap_or(task.cost.into());
            go_on().map(|()| (seconds, text_bytes(cell_plan, task.row as usize), *task))
        };
        let measured = try_concurrently(&tasks, is_remote, measure)?;
        cut(measured, &batchings(cell_plan, &columns), &mut grouped.groups);
    }
    Ok(grouped)
}

/// Cuts tasks into groups, given the seconds and the bytes of text of each.
fn cut(tasks: Vec<(f64, usize, Task)>, batchings: &[Batching], groups: &mut Vec<Vec<Task>>) {
    let mean = tasks.iter().map(|(seconds, ..)| seconds).sum::<f64>() / tasks.len() as f64;
    let mut sorted = Vec::new();
    for run in tasks.chunks(rows_in_group(batchings, mean).saturating_mul(SORTED_BATCHES)) {
        sorted.extend_from_slice(run);
        // The longest come first, so that a model that runs out of memory does so at once.
        sorted.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        let mut rest = sorted.as_slice();
        while let Some(&(longest, ..)) = rest.first()
            && let Some(group) = rest.split_off(..rows_in_group(batchings, longest))
        {
            groups.push(group.iter().map(|(.., task)| *task).collect());
        }
        // Rows that do not fill a group join the next run.
        sorted = rest.to_vec();
    }
    groups.extend((!sorted.is_empty()).then(|| sorted.iter().map(|(.., task)| *task).collect()));
}

/// The fewest rows that make whole batches for every function.
fn rows_in_group(batchings: &[Batching], longest: f64) -> usize {
    let sizes = batchings.iter().map(|batching| batching.rows(longest)).collect_vec();
    let largest = sizes.iter().copied().max().unwrap_or(1);
    let mut multiples = (1..=MAX_BATCHES_IN_GROUP).map(|batches| largest.saturating_mul(batches));
    multiples.find(|rows| sizes.iter().all(|size| rows % size == 0)).unwrap_or(largest)
}

fn batchings(cell_plan: &CellPlan, columns: &[usize]) -> Vec<Batching> {
    columns.iter().flat_map(|&column| cell_plan.output(column).batchings()).collect()
}

fn text_bytes(cell_plan: &CellPlan, row: usize) -> usize {
    let bytes = |&input: &usize| {
        let column = cell_plan.inputs.column(input);
        let plain = column.as_string_opt::<i32>().map(|texts| texts.value(row).len());
        plain.or_else(|| Some(column.as_string_view_opt()?.value(row).len()))
    };
    cell_plan.used.iter().filter_map(bytes).sum()
}
