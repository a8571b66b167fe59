//! The existing cells, by key: those in versions and those in checkpoints.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use foldhash::HashSet;
use rayon::prelude::*;
use wavefeed_spool::SpoolMap;
use wavefeed_store::{CellKey, Checkpoint, IfReadable, Origin, Store, StoreError};
use wavefeed_tensor::{Damaged, PackId, Tensor, tensor_at};

use crate::error::{BuildError, Result};

/// How many earlier recipes are searched, and among how many versions. Each costs a read of its keys.
const OLDER_RECIPES: usize = 8;
const OLDER_VERSIONS: usize = 100;

/// The cells that exist. The first with a key wins, so that an unchanged dataset keeps its payload
/// locations.
#[derive(Debug, Default)]
pub(crate) struct CellIndex {
    cells: SpoolMap,
    /// Whether some cell is from before this build.
    pub(crate) has_earlier: bool,
}

/// What tells whether a stored payload can be used again.
struct PackState {
    sizes: BTreeMap<PackId, u64>,
    damaged: Damaged,
}

impl CellIndex {
    /// Indexes the cells of the newest readable version and of the checkpoints, except those whose
    /// payload is missing or damaged. Also returns the checkpoints' names.
    pub(crate) fn load(store: &Store) -> Result<(Self, Vec<String>)> {
        // Listed before the packs, since other tasks of a job array keep adding both.
        let (checkpoints, packs) = (Checkpoint::read_all(store)?, PackState::of(store)?);
        let (mut index, mut names) = (Self::default(), Vec::new());
        for version in store.readable()? {
            let add = |keys: &_, values: &_| index.add_earlier(keys, values, &packs);
            if version?.visit_cells(|_| true, add).if_readable()?.is_some() {
                break;
            }
        }
        for checkpoint in checkpoints {
            let checkpoint = checkpoint?;
            checkpoint.columns().try_for_each(|(keys, it)| index.add_earlier(keys, it, &packs))?;
            names.push(checkpoint.name());
        }
        Ok((index, names))
    }

    /// Adds the cells with these formulas from the last version of each of a few earlier recipes.
    pub(crate) fn add_older_versions(
        &mut self,
        store: &Store,
        formulas: &HashSet<u128>,
    ) -> Result<()> {
        let (packs, mut recipes) = (PackState::of(store)?, HashSet::default());
        for version in store.readable()?.take(OLDER_VERSIONS) {
            let version = version?;
            let Origin { sql, functions, added, .. } = version.record().origin.clone();
            // The first is the newest version, whose cells are indexed already.
            if recipes.insert((sql, functions, added)) && recipes.len() > 1 {
                let add = |keys: &_, values: &_| self.add_earlier(keys, values, &packs);
                version.visit_cells(|formula| formulas.contains(&formula), add).if_readable()?;
            }
            if recipes.len() > OLDER_RECIPES {
                break;
            }
        }
        Ok(())
    }

    /// Adds the cells of one of this build's checkpoints.
    pub(crate) fn add(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        for (keys, values) in checkpoint.columns() {
            self.cells.insert(CellKey::all_in(keys).map(|key| Some(key?.0)), values)?;
        }
        Ok(())
    }

    pub(crate) fn has(&self, key: CellKey) -> bool {
        self.cells.contains(&key.0)
    }

    /// The column of the cells with these keys.
    pub(crate) fn gather(&self, keys: &[CellKey], data_type: &DataType) -> Result<ArrayRef> {
        match self.cells.get(bytemuck::cast_slice(keys), data_type)? {
            (values, 0) => Ok(values),
            _ => Err(BuildError::Recipe(format!(
                "a stored cell is not of the recipe's type {data_type}; build into a new folder"
            ))),
        }
    }

    fn add_earlier(
        &mut self,
        keys: &ArrayRef,
        values: &ArrayRef,
        packs: &PackState,
    ) -> Result<(), StoreError> {
        let is_lost = |row| tensor_at(values, row).is_some_and(|tensor| packs.lacks(&tensor));
        let lost: Vec<_> = (0..values.len()).into_par_iter().map(is_lost).collect();
        let keys =
            CellKey::all_in(keys).zip(lost).map(|(key, lost)| Some(key.filter(|_| !lost)?.0));
        self.cells.insert(keys, values)?;
        self.has_earlier = !self.cells.is_empty();
        Ok(())
    }
}

impl PackState {
    fn of(store: &Store) -> Result<Self> {
        Ok(Self { sizes: store.packs()?, damaged: store.damaged()? })
    }

    fn lacks(&self, tensor: &Tensor<'_>) -> bool {
        tensor.location().is_none_or(|location| {
            self.sizes.get(&location.pack).is_none_or(|&size| size < location.extent().end)
                || self.damaged.has(location)
        })
    }
}
