//! Computes the missing cells of a query's rows, a part at a time.

use foldhash::HashSet;
use itertools::Itertools;
use wavefeed_files::try_concurrently;
use wavefeed_spool::visit_ahead;
use wavefeed_store::{Progress, Reject};

use crate::MaxRejects;
use crate::context::BuildContext;
use crate::error::{BuildError, Result};
use crate::plan::{QueryRows, RowPlan};
use crate::run::{FunctionFailure, HOPELESS_ROWS, ShardOutput, ShardStats, Work, shard};

/// One part of a query's rows, and what became of them. Rows of other slices are in neither list.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) plan: RowPlan,
    /// Its position, and the number of parts.
    pub(crate) place: (usize, usize),
    /// In a dry run, the counts are of what would be computed.
    pub(crate) stats: ShardStats,
    /// The rows that have all their cells.
    pub(crate) done: Vec<u32>,
    /// In a dry run, the other rows, with the columns that they lack.
    pub(crate) missing: Vec<(u32, Vec<usize>)>,
}

/// What became of all the rows of a query.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    /// The counts, without the failures.
    pub(crate) stats: ShardStats,
    pub(crate) rejects: Vec<Reject>,
    /// The rows of all slices.
    pub(crate) rows: usize,
    pub(crate) done: usize,
    pub(crate) missing: usize,
}

impl Totals {
    /// Whether some rows have neither cells nor a failure, as in a dry run or in a slice.
    pub(crate) fn is_partial(&self) -> bool {
        self.done + self.rejects.len() < self.rows
    }
}

impl BuildContext<'_> {
    /// Computes the missing cells of these rows, or of this slice of them, and passes each part to
    /// `visit`. With `wants_all`, the rows that other slices have finished count as done too.
    pub(crate) fn compute(
        &mut self,
        query: &QueryRows,
        wants_all: bool,
        mut visit: impl FnMut(&mut Self, &Part) -> Result<()>,
    ) -> Result<Totals> {
        let (mut totals, all_rows, count) =
            (Totals::default(), query.rows.rows(), query.rows.part_count());
        let plan = |index| (index, query.plan(index));
        visit_ahead(count, plan, |(index, plan)| -> Result<()> {
            self.progress.check_cancelled()?;
            let (plan, place) = (plan?, (index, count));
            let (stats, done, missing) = Default::default();
            let mut part = Part { plan, place, stats, done, missing };
            self.compute_part(&mut part, all_rows, wants_all)?;

            let failures = part.stats.failures.iter();
            totals.rejects.extend(failures.map(|(row, why)| part.plan.reject(*row, why.clone())));
            // An executor that gave up has left rows with neither a cell nor a failure.
            let may_stop = index + 1 == count || totals.rejects.len() >= HOPELESS_ROWS;
            let limit = self.request.max_rejects;
            if may_stop && !self.is_dry_run() && !limit.allows(totals.rejects.len(), all_rows + 1) {
                totals.rejects.sort();
                limit.check(&totals.rejects, all_rows)?;
            }
            let hashes = self.hashes()?;
            part.plan.cell_plan.audio_files.cache_entries().for_each(|entry| hashes.keep(entry));
            visit(self, &part)?;
            totals.rows += part.plan.rows.len();
            totals.done += part.done.len();
            totals.missing += part.missing.len();
            totals.stats.add(ShardStats { failures: Vec::new(), ..part.stats });
            Ok(())
        })?;
        warn_of_changed_sound(&totals.stats, self.progress);
        Ok(totals)
    }

    fn compute_part(&mut self, part: &mut Part, all_rows: usize, wants_all: bool) -> Result<()> {
        let (own, mut others) = match &mut self.slicer {
            Some(slicer) => slicer.divide(&part.plan),
            None => (part.plan.rows.clone(), Vec::new()),
        };
        others.retain(|_| wants_all);
        let audio_files = &mut part.plan.cell_plan.audio_files;
        audio_files.look_up(&[own.as_slice(), &others].concat(), self.hashes()?)?;
        audio_files.ffmpeg_in_use()?;
        self.create_store()?;
        self.compute_rows(part, own, all_rows)?;
        if others.is_empty() {
            return Ok(());
        }
        // A row that failed in another slice never gets a cell. So a task that finds its own slice
        // done, and few rows left in the others, tries those rows itself.
        let open = part.plan.rows_to_check(&others, self.cells()?);
        if part.stats.rows > 0 || !MaxRejects::Usual.allows(open.len(), part.plan.rows.len()) {
            let open: HashSet<_> = open.into_iter().collect();
            others.retain(|row| !open.contains(row));
        }
        self.compute_rows(part, others, all_rows)
    }

    fn compute_rows(&mut self, part: &mut Part, rows: Vec<u32>, all_rows: usize) -> Result<()> {
        let plan = &part.plan;
        let mut open = plan.rows_to_check(&rows, self.cells()?);
        let known_rejects = self.function_rejects.take_known(plan, &mut open)?;
        if let Some(store) = self.store.clone().filter(|_| !open.is_empty())
            && let formulas = std::mem::take(&mut self.older_formulas)
            && !formulas.is_empty()
        {
            self.cells()?.add_older_versions(&store, &formulas)?;
            open = plan.rows_to_check(&open, self.cells()?);
        }
        let mut stats = match self.is_dry_run() {
            true => self.forecast(plan, &open, &mut part.missing)?,
            false => self.run(plan, open, part.place, all_rows)?,
        };
        stats.failures.extend(known_rejects);
        self.function_rejects.note(plan, &stats.failures);
        let failed = stats.failures.iter().map(|(row, _)| row);
        let lacking: HashSet<_> = failed.chain(part.missing.iter().map(|it| &it.0)).collect();
        part.done.extend(rows.into_iter().filter(|row| !lacking.contains(row)));
        part.stats.add(stats);
        Ok(())
    }

    /// Finds what these rows lack. New and modified files are read to hash them.
    fn forecast(
        &mut self,
        plan: &RowPlan,
        rows: &[u32],
        missing: &mut Vec<(u32, Vec<usize>)>,
    ) -> Result<ShardStats> {
        let (progress, cell_plan, cells) = (self.progress, &plan.cell_plan, &*self.cells()?);
        let lacking = |&row: &u32| {
            progress.check_cancelled()?;
            Ok::<_, BuildError>((row, cell_plan.missing(row, |key| cells.has(key))?))
        };
        let mut stats = ShardStats::default();
        for (row, columns) in try_concurrently(rows, cell_plan.audio_files.are_remote(), lacking)? {
            if columns.is_empty() {
                continue;
            }
            if cell_plan.audio_files.of_row(row).any(|file| file.size().is_none()) {
                stats.failures.push((row, "its file is missing".into()));
            } else {
                stats.count(cell_plan, &columns, 1);
                missing.push((row, columns));
            }
        }
        Ok(stats)
    }

    fn run(
        &mut self,
        plan: &RowPlan,
        rows: Vec<u32>,
        place: (usize, usize),
        all_rows: usize,
    ) -> Result<ShardStats> {
        let (progress, tasks) = (self.progress, &shard::tasks(&plan.cell_plan, rows));
        let (Some(executor), Some(store), Some(cells), false) =
            (&mut self.executor, &self.store, &mut self.cells, tasks.is_empty())
        else {
            return Ok(ShardStats::default());
        };
        let work = Work {
            cell_plan: &plan.cell_plan,
            tasks,
            cells,
            store,
            progress,
            total_cost: shard::total_cost(tasks),
            all_rows,
            max_rejects: self.request.max_rejects,
        };
        progress.begin_part(place, tasks.len());
        let output = executor.run(&work);
        let saved = plan.cell_plan.audio_files.cache.save(store);
        let ShardOutput { checkpoints, mut stats } = output?;
        if let Some(FunctionFailure { rows, message, cause }) = stats.fatal.take() {
            progress.check_cancelled()?;
            let ids = rows.iter().map(|&row| plan.name_of(row)).collect_vec();
            return Err(BuildError::Function { ids, message, cause });
        }
        saved?;
        progress.check_cancelled()?;
        for checkpoint in checkpoints {
            cells.add(&checkpoint)?;
            self.fresh.push(checkpoint.path);
        }
        Ok(stats)
    }
}

fn warn_of_changed_sound(stats: &ShardStats, progress: &Progress) {
    if let overruns @ 1.. = stats.overruns {
        progress.warn(format!(
            "{overruns} of the clips ran past the end of their recording, and are shorter than the manifest states"
        ));
    }
    if let silenced @ 1.. = stats.silenced {
        progress.warn(format!(
            "mixing down to mono silenced {silenced} of the clips, because their channels are out of phase; take one channel instead, with channel(x, 0)"
        ));
    }
}
