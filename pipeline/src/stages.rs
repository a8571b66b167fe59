//! Computes the stages of a query, in order, and then runs its base.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use itertools::Itertools;
use wavefeed_spool::Spool;
use wavefeed_sql::{RecipePlan, StagePlan};
use wavefeed_store::{Reject, StageCells, formula_hash};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::{FunctionRecord, Program};

use crate::compute::Part;
use crate::context::BuildContext;
use crate::error::Result;
use crate::plan::{QueryRows, is_cell};
use crate::preview::why_missing;
use crate::{FilterReport, StageReport};

/// The length of the rows that a cheap condition drops is left out if they are this many times the
/// rows that the stages compute, because finding it can take a read of each file's header.
const MAX_DROPPED_RATIO: u64 = 100;

/// What the stages of a query leave behind.
#[derive(Debug, Default)]
pub(crate) struct Staged {
    pub(crate) stages: Vec<StageReport>,
    pub(crate) filters: Vec<FilterReport>,
    pub(crate) rejects: Vec<Reject>,
    /// The stages' cells, for the version to keep.
    pub(crate) attachments: BTreeMap<String, RecordBatch>,
    pub(crate) bytes_written: u64,
    pub(crate) shards: u64,
    /// Whether some values are missing, as in a dry run or in one slice of a job array.
    pub(crate) is_partial: bool,
    /// Whether a later step needs those values for all rows, and so could not be planned.
    pub(crate) is_waiting: bool,
}

impl Staged {
    /// Computes the stages, and returns the inputs of the query's own program. `owner` names the
    /// query among those of one version.
    pub(crate) fn run(
        query: &RecipePlan,
        owner: &str,
        context: &mut BuildContext<'_>,
    ) -> Result<(Self, Spool)> {
        let mut staged = Self::default();
        if query.stages.is_empty() {
            context.progress.set_stage(None);
            return Ok((staged, query.inputs()?));
        }
        let outputs = programs(query).flat_map(Program::outputs);
        context.expect_stages(outputs.map(|output| formula_hash(&output.formula)));
        let needs_whole = query.stages.iter().map(StagePlan::needs_whole_stages);
        let needs_whole = needs_whole.chain([query.needs_whole_stages()]).collect_vec();

        for (index, stage) in query.stages.iter().enumerate() {
            let functions = stage.program.outputs().iter().map(|it| it.name.clone()).collect();
            let is_partial = staged.is_partial;
            let mut report = StageReport { functions, is_partial, ..StageReport::default() };
            staged.is_waiting |= staged.is_partial && needs_whole[index];
            if !staged.is_waiting {
                context.progress.set_stage(Some((index + 1, query.stages.len())));
                let owner = format!("stage {} of {owner}", index + 1);
                let wants_all = needs_whole[index + 1..].contains(&true);
                staged.compute(stage, &owner, wants_all, context, &mut report)?;
            }
            staged.stages.push(report);
        }
        context.progress.set_stage(None);
        staged.is_waiting |= staged.is_partial && query.needs_whole_stages();
        let inputs = match staged.is_waiting {
            true => RecordBatch::new_empty(Arc::clone(query.program.inputs())).into(),
            false => query.inputs()?,
        };
        Ok((staged, inputs))
    }

    /// The number of rows in the largest stage.
    pub(crate) fn most_rows(&self) -> usize {
        self.stages.iter().map(|stage| stage.rows as usize).max().unwrap_or(0)
    }

    /// Counts what each of the query's conditions has dropped.
    pub(crate) fn count_dropped(&mut self, query: &RecipePlan) -> Result<()> {
        if self.is_waiting {
            return Ok(());
        }
        for filter in &query.filters {
            let rows = filter.rows_dropped()?;
            let seconds = match rows {
                0 => Some(0.0),
                _ if rows > MAX_DROPPED_RATIO * self.most_rows().max(1) as u64 => None,
                _ => filter.seconds_dropped()?,
            };
            self.filters.push(FilterReport {
                condition: filter.condition.clone(),
                after_stages: filter.after_stages,
                rows_dropped: rows,
                seconds_dropped: seconds,
            });
        }
        Ok(())
    }

    fn compute(
        &mut self,
        stage: &StagePlan,
        owner: &str,
        wants_all: bool,
        context: &mut BuildContext<'_>,
        report: &mut StageReport,
    ) -> Result<()> {
        let program = &stage.program;
        let (rows, mut failed) =
            (QueryRows::of_stage(Arc::clone(program), stage.rows()?), Vec::new());
        let totals = context.compute(&rows, wants_all, |context, part| {
            let hashes = stage.hashes(&part.plan.cell_plan.inputs)?;
            failed.extend(part.stats.failures.iter().map(|(row, _)| hashes[*row as usize]));
            let values = self.keep_cells(part, owner, context)?;
            Ok(stage.add_values(&hashes, &part.done, &values)?)
        })?;
        for (index, id) in stage.ids_of(&failed)? {
            let reject = totals.rejects[index].clone();
            self.rejects.push(if id.is_empty() { reject } else { Reject { id, ..reject } });
        }
        if program.outputs().iter().any(|output| output.data_type == TENSOR) {
            let packs = program.context().packs();
            context.store.iter().try_for_each(|store| store.register_packs(packs))?;
        }

        report.rows = (totals.done + totals.missing + failed.len()) as u64;
        (report.computed, report.rejected) = (totals.stats.rows, failed.len() as u64);
        report.reused = report.rows - report.computed - report.rejected;
        report.reason = (totals.missing > 0).then(|| why_missing(program, context));
        self.is_partial |= totals.is_partial();
        self.bytes_written += totals.stats.bytes;
        self.shards += totals.stats.shards;
        Ok(())
    }

    /// Attaches a part's cells, and returns the values of each of its calls.
    fn keep_cells(
        &mut self,
        part: &Part,
        owner: &str,
        context: &mut BuildContext<'_>,
    ) -> Result<Vec<ArrayRef>> {
        let cells = part.plan.assemble(&part.done, context.cells()?)?;
        let (mut columns, mut all) = (cells.columns().iter().cloned(), Vec::new());
        for (output, call) in part.plan.cell_plan.program.outputs().iter().zip(1..) {
            all.extend(columns.next());
            let keys = is_cell(output).then(|| columns.next()).flatten();
            if let Some((keys, values)) =
                keys.zip(all.last().cloned()).filter(|_| !part.done.is_empty())
            {
                let formula = formula_hash(&output.formula);
                let owner = format!("call {call} in {owner}, part {}", part.place.0 + 1);
                self.attachments
                    .extend([StageCells { formula, owner, keys, values }.to_attachment()?]);
            }
        }
        Ok(all)
    }
}

/// The records of the users' functions that a query calls, in the order of their names.
pub(crate) fn user_functions(query: &RecipePlan) -> Vec<FunctionRecord> {
    let all = programs(query).flat_map(Program::user_functions);
    all.sorted_by(|a, b| a.name().cmp(b.name())).dedup().collect()
}

fn programs(query: &RecipePlan) -> impl Iterator<Item = &Program> {
    query.stages.iter().map(|stage| &*stage.program).chain([&*query.program])
}
