//! A planned build: the rows that the recipe selects, once its stages have run.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use wavefeed_sql::{NamedTable, Session};
use wavefeed_store::{Origin, Reject, Snapshot};

use super::{QueryRows, ResolvedRequest, check_columns, is_cell};
use crate::BuildReport;
use crate::added::AddedColumns;
use crate::compute::Totals;
use crate::context::BuildContext;
use crate::error::Result;
use crate::stages::{Staged, user_functions};

#[derive(Debug)]
pub(crate) struct BuildPlan {
    pub(crate) clips: QueryRows,
    pub(crate) staged: Staged,
    /// Rows that failed before this plan: in a stage, or because a header could not be read.
    rejects: Vec<Reject>,
    pub(crate) origin: Origin,
    pub(crate) tables: Vec<NamedTable>,
    /// The rows of in-memory sources and of named tables, and the stages' cells.
    pub(crate) attachments: BTreeMap<String, RecordBatch>,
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

        let mut clips = QueryRows::of_clips(program, inputs)?;
        clips.left_out = rejects.iter().map(|reject| reject.id.clone()).collect();
        rejects.extend(staged.rejects.drain(..).filter(|it| !clips.left_out.contains(&it.id)));
        let mut attachments = request.rows_to_keep(&tables);
        attachments.append(&mut staged.attachments);
        Ok(Self { clips, staged, rejects, origin, tables, attachments, _borrowed: borrowed })
    }

    /// The number of rows, with the failed ones, that the limit on rejects is a share of.
    pub(crate) fn all_rows(&self, totals: &Totals) -> usize {
        (totals.rows + self.rejects.len()).max(self.staged.most_rows())
    }

    /// All the rejects, and the report as far as it is known before the commit.
    pub(crate) fn tally(&self, totals: &Totals) -> (Vec<Reject>, BuildReport) {
        let mut rejects = [self.rejects.as_slice(), &totals.rejects].concat();
        rejects.sort();
        let mut report = BuildReport {
            rows: (totals.done + totals.missing) as u64,
            rejected: rejects.len() as u64,
            reject_examples: rejects.iter().take(3).cloned().collect(),
            ..BuildReport::default()
        };
        report.add(&self.staged, &self.clips.program, &totals.stats);
        (rejects, report)
    }
}
