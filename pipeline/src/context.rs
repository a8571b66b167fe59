//! What the steps of one build share: the locked dataset, its cells, and the executor.

use std::path::PathBuf;

use arrow::array::Array;
use foldhash::HashSet;
use itertools::Itertools;
use wavefeed_files::try_concurrently;
use wavefeed_store::{Checkpoint, Contributor, Progress, Snapshot, Store, Writer};

use crate::error::{BuildError, Result};
use crate::function_rejects::FunctionRejects;
use crate::plan::{CellIndex, RowPlan, Slicer};
use crate::run::{Executor, FunctionFailure, ShardOutput, ShardStats, Work, shard};
use crate::{BuildRequest, MaxRejects};

pub(crate) struct BuildContext<'a> {
    pub(crate) request: &'a BuildRequest,
    pub(crate) progress: &'a Progress,
    /// `None` in a dry run.
    executor: Option<&'a mut dyn Executor>,
    /// `None` until a new dataset's folder is needed, so that a mistaken recipe leaves none.
    pub(crate) store: Option<Store>,
    pub(crate) writer: Option<Writer>,
    /// The lock of a slice, which other slices share.
    _contributor: Option<Contributor>,
    pub(crate) latest: Option<Snapshot>,
    /// Loaded on first use, by when the manifest's rows have been freed.
    cells: Option<CellIndex>,
    /// Formulas to look for in older versions, once a cell is missing.
    older_formulas: HashSet<u128>,
    slicer: Option<Slicer>,
    pub(crate) function_rejects: FunctionRejects,
    /// The checkpoints of earlier builds that did not commit.
    pub(crate) earlier: Vec<Checkpoint>,
    /// The checkpoints of this build.
    pub(crate) fresh: Vec<PathBuf>,
}

/// What became of a plan's rows. Rows of other slices are in neither list.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// In a dry run, the counts are of what would be computed.
    pub(crate) stats: ShardStats,
    /// The rows that have all their cells.
    pub(crate) done: Vec<u32>,
    /// In a dry run, the other rows, with the columns that they lack.
    pub(crate) missing: Vec<(u32, Vec<usize>)>,
}

impl<'a> BuildContext<'a> {
    /// Locks an existing dataset, unless this is a dry run, and then reads its newest version.
    pub(crate) fn open(
        request: &'a BuildRequest,
        executor: Option<&'a mut dyn Executor>,
        progress: &'a Progress,
    ) -> Result<Self> {
        let mut context = Self {
            request,
            progress,
            executor,
            store: None,
            writer: None,
            _contributor: None,
            latest: None,
            cells: None,
            older_formulas: HashSet::default(),
            slicer: request.shard.map(Slicer::new),
            function_rejects: FunctionRejects::default(),
            earlier: Vec::new(),
            fresh: Vec::new(),
        };
        Store::find(&request.dataset)?.map_or(Ok(()), |store| context.enter(store))?;
        Ok(context)
    }

    /// The newest version's number, or 0.
    pub(crate) fn version(&self) -> u64 {
        self.latest.as_ref().map_or(0, Snapshot::version)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.executor.is_none()
    }

    /// Prepares for a query with stages and these formulas. Moving a threshold back then finds the
    /// cells of the rows that return, although the newest version has dropped them.
    pub(crate) fn expect_stages(&mut self, formulas: impl Iterator<Item = u128>) {
        self.older_formulas.extend(formulas);
        self.slicer.iter_mut().for_each(Slicer::expect_stages);
    }

    pub(crate) fn cells(&mut self) -> Result<&mut CellIndex> {
        if let (None, Some(store)) = (&self.cells, &self.store) {
            self.earlier = Checkpoint::read_all(store)?;
            self.cells = Some(CellIndex::load(store, &self.earlier)?);
        }
        Ok(self.cells.get_or_insert_default())
    }

    pub(crate) fn free_cells(&mut self) {
        self.cells = None;
    }

    /// Computes the missing cells of a plan's rows, or of this slice of them. With `wants_all`, the
    /// rows that other slices have finished count as done too.
    pub(crate) fn compute(&mut self, plan: &mut RowPlan, wants_all: bool) -> Result<Outcome> {
        let (own, mut others) = match &mut self.slicer {
            Some(slicer) => slicer.divide(plan),
            None => (plan.rows.clone(), Vec::new()),
        };
        others.retain(|_| wants_all);
        let audio_files = &mut plan.cell_plan.audio_files;
        audio_files.look_up(&[own.as_slice(), &others].concat(), self.store.as_ref())?;
        audio_files.ffmpeg_in_use()?;
        if self.store.is_none() && !self.is_dry_run() {
            self.cells = None;
            self.enter(Store::create(&self.request.dataset)?)?;
        }
        let mut outcome = self.compute_rows(plan, own)?;
        if others.is_empty() {
            return Ok(outcome);
        }
        // A row that failed in another slice never gets a cell. So a task that finds its own slice
        // done, and few rows left in the others, tries those rows itself.
        let open = plan.rows_to_check(&others, self.cells()?);
        if outcome.stats.rows > 0 || !MaxRejects::Usual.allows(open.len(), plan.rows.len()) {
            let open: HashSet<_> = open.into_iter().collect();
            others.retain(|row| !open.contains(row));
        }
        let theirs = self.compute_rows(plan, others)?;
        outcome.stats.add(theirs.stats);
        outcome.done.extend(theirs.done);
        Ok(outcome)
    }

    fn enter(&mut self, store: Store) -> Result<()> {
        match self.request.shard {
            _ if self.is_dry_run() => {}
            Some(_) => {
                self._contributor = Some(self.progress.wait_for(|go_on| store.contribute(go_on))?);
            }
            None => {
                self.writer = Some(self.progress.lock(&store)?);
                store.remove_work()?;
            }
        }
        self.latest = store.latest()?;
        warn_of_unreadable(&store, self.latest.as_ref(), self.progress)?;
        self.function_rejects = FunctionRejects::load(self.latest.as_ref())?;
        self.store = Some(store);
        Ok(())
    }

    fn compute_rows(&mut self, plan: &RowPlan, mut rows: Vec<u32>) -> Result<Outcome> {
        let mut open = plan.rows_to_check(&rows, self.cells()?);
        let known_rejects = self.function_rejects.take_known(plan, &mut open)?;
        if let Some(store) = self.store.clone().filter(|_| !open.is_empty())
            && let formulas = std::mem::take(&mut self.older_formulas)
            && !formulas.is_empty()
        {
            self.cells()?.add_older_versions(&store, &formulas)?;
            open = plan.rows_to_check(&open, self.cells()?);
        }
        let mut outcome = match self.is_dry_run() {
            true => self.forecast(plan, &open)?,
            false => Outcome { stats: self.run(plan, open)?, ..Outcome::default() },
        };
        outcome.stats.failures.extend(known_rejects);
        self.function_rejects.note(plan, &outcome.stats.failures);
        let failed = outcome.stats.failures.iter().map(|(row, _)| row);
        let lacking: HashSet<_> = failed.chain(outcome.missing.iter().map(|it| &it.0)).collect();
        rows.retain(|row| !lacking.contains(row));
        Ok(Outcome { done: rows, ..outcome })
    }

    /// Finds what these rows lack. New and modified files are read to hash them.
    fn forecast(&mut self, plan: &RowPlan, rows: &[u32]) -> Result<Outcome> {
        let (progress, cell_plan, cells) = (self.progress, &plan.cell_plan, &*self.cells()?);
        let lacking = |&row: &u32| {
            progress.check_cancelled()?;
            Ok::<_, BuildError>((row, cell_plan.missing(row, |key| cells.has(key))?))
        };
        let mut outcome = Outcome::default();
        for (row, columns) in try_concurrently(rows, cell_plan.audio_files.are_remote(), lacking)? {
            if columns.is_empty() {
                continue;
            }
            if cell_plan.audio_files.of_row(row).any(|file| file.size().is_none()) {
                outcome.stats.failures.push((row, "its file is missing".into()));
            } else {
                outcome.stats.count(cell_plan, &columns, 1);
                outcome.missing.push((row, columns));
            }
        }
        Ok(outcome)
    }

    fn run(&mut self, plan: &RowPlan, rows: Vec<u32>) -> Result<ShardStats> {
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
            all_rows: plan.ids.len(),
            max_rejects: self.request.max_rejects,
        };
        progress.begin_computing(tasks.len());
        let output = executor.run(&work);
        let saved = plan.cell_plan.audio_files.cache.save(store);
        let ShardOutput { checkpoints, mut stats } = output?;
        if let Some(FunctionFailure { rows, message, cause }) = stats.fatal.take() {
            progress.check_cancelled()?;
            let ids = rows.iter().map(|&row| plan.name_of(row)).collect_vec();
            return Err(BuildError::Function { ids, message, cause });
        }
        warn_of_changed_sound(&stats, progress);
        saved?;
        progress.check_cancelled()?;
        // A build that gave up early has rows with neither a cell nor a failure.
        if !self.request.max_rejects.allows(stats.failures.len(), plan.ids.len() + 1) {
            let rejects = stats.failures.iter().map(|(row, why)| plan.reject(*row, why.clone()));
            self.request.max_rejects.check(&rejects.sorted().collect_vec(), plan.ids.len())?;
        }
        cells.add_checkpoints(&checkpoints);
        self.fresh.extend(checkpoints.into_iter().map(|checkpoint| checkpoint.path));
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

/// Warns if the newest version is unreadable, because the build then continues from an earlier
/// version, whose recipe may be older.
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
