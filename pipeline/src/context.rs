//! What the steps of one build share: the locked dataset, its cells, and the executor.

use std::path::PathBuf;

use foldhash::HashSet;
use wavefeed_store::{CachedHashes, Contributor, HashCache, Progress, Snapshot, Store, Writer};

use crate::BuildRequest;
use crate::error::Result;
use crate::function_rejects::FunctionRejects;
use crate::plan::{CellIndex, Slicer};
use crate::run::Executor;

pub(crate) struct BuildContext<'a> {
    pub(crate) request: &'a BuildRequest,
    pub(crate) progress: &'a Progress,
    /// `None` in a dry run.
    pub(crate) executor: Option<&'a mut dyn Executor>,
    /// `None` until a new dataset's folder is needed, so that a mistaken recipe leaves none.
    pub(crate) store: Option<Store>,
    pub(crate) writer: Option<Writer>,
    /// The lock of a slice, which other slices share.
    _contributor: Option<Contributor>,
    pub(crate) latest: Option<Snapshot>,
    /// Loaded on first use, by when the manifest's rows have been freed.
    pub(crate) cells: Option<CellIndex>,
    hashes: Option<CachedHashes>,
    /// Formulas to look for in older versions, once a cell is missing.
    pub(crate) older_formulas: HashSet<u128>,
    pub(crate) slicer: Option<Slicer>,
    pub(crate) function_rejects: FunctionRejects,
    /// The names of the checkpoints of earlier builds that did not commit.
    pub(crate) earlier: Vec<String>,
    /// The checkpoints of this build.
    pub(crate) fresh: Vec<PathBuf>,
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
            hashes: None,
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
            let (cells, checkpoints) = CellIndex::load(store)?;
            (self.cells, self.earlier) = (Some(cells), checkpoints);
        }
        Ok(self.cells.get_or_insert_default())
    }

    /// The hashes of audio files: those that the dataset has saved, and those of this build.
    pub(crate) fn hashes(&mut self) -> Result<&mut CachedHashes> {
        if self.hashes.is_none() {
            self.hashes = self.store.as_ref().map(HashCache::load).transpose()?;
        }
        Ok(self.hashes.get_or_insert_default())
    }

    /// Makes the folder of a new dataset, unless this is a dry run.
    pub(crate) fn create_store(&mut self) -> Result<()> {
        if self.store.is_some() || self.is_dry_run() {
            return Ok(());
        }
        self.cells = None;
        self.enter(Store::create(&self.request.dataset)?)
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
