//! Computes the stages of a query, in order, and then runs its base.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashMap;
use itertools::Itertools;
use wavefeed_sql::{RecipePlan, StagePlan};
use wavefeed_store::{Reject, StageCells, formula_hash};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::{FunctionRecord, Program};

use crate::context::BuildContext;
use crate::error::Result;
use crate::plan::RowPlan;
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
    /// The entries of the stages' files in the hash cache.
    pub(crate) hashes: Vec<[u128; 2]>,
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
    ) -> Result<(Self, RecordBatch)> {
        let mut staged = Self::default();
        if query.stages.is_empty() {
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
            true => RecordBatch::new_empty(Arc::clone(query.program.inputs())),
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
        let rows = stage.rows()?;
        let program = &stage.program;
        let mut plan = RowPlan::new(Arc::clone(program), rows.inputs.clone(), rows.ids.clone())?;
        let outcome = context.compute(&mut plan, wants_all)?;
        let (stats, known) = (&outcome.stats, outcome.done.len());

        let reasons: HashMap<_, _> = stats.failures.iter().cloned().collect();
        for (row, id) in stage.ids_of(&rows, &reasons.keys().copied().collect_vec())? {
            let reject = plan.reject(row, reasons[&row].clone());
            self.rejects.push(if id.is_empty() { reject } else { Reject { id, ..reject } });
        }
        let columns = plan.assemble(&outcome.done, context.cells()?)?;
        for (index, column) in columns.iter().enumerate().filter(|_| known > 0) {
            let Some(keys) = column.keys.clone() else { continue };
            let cells = StageCells {
                formula: formula_hash(&column.output.formula),
                owner: format!("call {} in {owner}", index + 1),
                keys,
                values: column.values.clone(),
            };
            self.attachments.extend([cells.to_attachment()?]);
        }
        if program.outputs().iter().any(|output| output.data_type == TENSOR) {
            let packs = program.context().packs();
            context.store.iter().try_for_each(|store| store.register_packs(packs))?;
        }
        stage.set_values(&rows, &outcome.done, columns.into_iter().map(|it| it.values).collect());

        report.rows = (known + outcome.missing.len() + reasons.len()) as u64;
        (report.computed, report.rejected) = (stats.rows, reasons.len() as u64);
        report.reused = report.rows - report.computed - report.rejected;
        report.reason = (!outcome.missing.is_empty()).then(|| why_missing(program, context));
        self.is_partial |= known + reasons.len() < plan.rows.len();
        self.hashes.extend(plan.cell_plan.audio_files.cache_entries());
        self.bytes_written += stats.bytes;
        self.shards += stats.shards;
        Ok(())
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
