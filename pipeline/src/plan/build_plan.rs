//! A planned build: the rows that the recipe selects, once its stages have run.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use wavefeed_sql::{NamedTable, Session};
use wavefeed_store::{Contents, Origin, Reject, Snapshot};

use super::{ResolvedRequest, RowPlan, check_columns, is_cell};
use crate::BuildReport;
use crate::added::AddedColumns;
use crate::context::{BuildContext, Outcome};
use crate::error::Result;
use crate::stages::{Staged, user_functions};

#[derive(Debug)]
pub(crate) struct BuildPlan {
    pub(crate) clips: RowPlan,
    pub(crate) staged: Staged,
    /// Rows that failed before this plan: in a stage, or because a header could not be read.
    rejects: Vec<Reject>,
    /// The number of rows, with the failed ones, that the limit on rejects is a share of.
    pub(crate) all_rows: usize,
    pub(crate) origin: Origin,
    pub(crate) tables: Vec<NamedTable>,
    /// The attachments that store the rows of in-memory sources and of named tables.
    kept_rows: BTreeMap<String, RecordBatch>,
    /// Source datasets, held so that `gc` keeps their payloads during the build.
    _borrowed: Vec<Snapshot>,
}

impl BuildPlan {
    /// Reads the sources, plans the recipe, and computes its stages.
    pub(crate) fn new(context: &mut BuildContext<'_>, added: &AddedColumns) -> Result<Self> {
        let progress = context.progress;
        let request = ResolvedRequest::new(context)?;
        let mut session = Session::over_sources(request.sources.clone())?;
        if request.is_first_reading {
            session.detected().iter().for_each(|line| progress.note(line.clone()));
        }
        session.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
        let recipe = session.plan_recipe(&request.sql, request.seed)?;
        let program = Arc::clone(&recipe.program);
        check_columns(program.outputs())?;
        added.check(program.outputs())?;

        let (mut staged, inputs) = Staged::run(&recipe, "the recipe", context)?;
        let mut rejects = session.unreadable_rows()?;
        staged.count_dropped(&recipe)?;
        let tables = session.named_tables().to_vec();
        let cells = program.outputs().iter().filter(|output| is_cell(output));
        let formulas = cells.map(|it| (it.name.clone(), it.formula.clone())).collect();
        let functions = user_functions(&recipe);
        let origin =
            request.origin(&recipe.normal_sql, session.bases(), &tables, formulas, &functions);
        // Dropping the plan and the session here frees the manifest's rows.
        drop(recipe);
        let borrowed = session.into_borrowed();

        let mut clips = RowPlan::of_clips(program, inputs)?;
        let unreadable: HashSet<_> = rejects.iter().map(|reject| reject.id.clone()).collect();
        if !unreadable.is_empty() {
            clips.rows.retain(|&row| !unreadable.contains(clips.ids.value(row as usize)));
        }
        rejects.extend(staged.rejects.drain(..).filter(|it| !unreadable.contains(&it.id)));
        let all_rows = (clips.rows.len() + rejects.len()).max(staged.most_rows());
        let kept_rows = request.rows_to_keep(&tables);
        Ok(Self {
            clips,
            staged,
            rejects,
            all_rows,
            origin,
            tables,
            kept_rows,
            _borrowed: borrowed,
        })
    }

    /// All the rejects, and the report as far as it is known before the commit.
    pub(crate) fn tally(&self, outcome: &Outcome) -> (Vec<Reject>, BuildReport) {
        let mut rejects = self.rejects.clone();
        let failures = outcome.stats.failures.iter();
        rejects.extend(failures.map(|(row, reason)| self.clips.reject(*row, reason.clone())));
        rejects.sort();
        let rows = (outcome.done.len() + outcome.missing.len()) as u64;
        let mut report = BuildReport {
            rows,
            rejected: rejects.len() as u64,
            reject_examples: rejects.iter().take(3).cloned().collect(),
            ..BuildReport::default()
        };
        report.add(&self.staged, &self.clips.cell_plan, &outcome.stats);
        (rejects, report)
    }

    /// The version that has these rows.
    pub(crate) fn assemble(
        &self,
        context: &mut BuildContext<'_>,
        rows: &[u32],
        rejects: Vec<Reject>,
    ) -> Result<Contents> {
        let columns = self.clips.assemble(rows, context.cells()?)?;
        let named = columns.iter().map(|it| (&it.output.name, it.values.clone(), true));
        let rows = RecordBatch::try_from_iter_with_nullable(named)?;
        let keys = columns.into_iter().filter_map(|it| Some((it.output.name.clone(), it.keys?)));
        let mut attachments = self.kept_rows.clone();
        attachments.extend(self.staged.attachments.clone());
        Ok(Contents { rows, keys: keys.collect(), rejects, attachments })
    }
}
