//! The existing cells, by key: those in versions and those in checkpoints.

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use wavefeed_store::{CellKey, Checkpoint, IfReadable, Origin, Store};
use wavefeed_tensor::{Damaged, PackId, tensor_at};

use crate::error::{BuildError, Result};

/// How many earlier recipes are searched, and among how many versions. Each costs a read of its keys.
const OLDER_RECIPES: usize = 8;
const OLDER_VERSIONS: usize = 100;

/// An index of the cells that exist, by key.
#[derive(Debug, Default)]
pub struct CellIndex {
    arrays: Vec<ArrayRef>,
    /// The array and the row of each key.
    positions: HashMap<CellKey, (u32, u32)>,
}

impl CellIndex {
    /// Indexes the cells of the newest readable version and of these checkpoints, except those
    /// whose payload is missing or damaged.
    pub(crate) fn load(store: &Store, checkpoints: &[Checkpoint]) -> Result<Self> {
        let packs: HashMap<PackId, u64> = store.packs()?.into_iter().collect();
        let damaged = store.damaged()?;
        let mut cells = Self::default();
        let mut add = |keys: &ArrayRef, values: &ArrayRef| {
            cells.add(keys, values, &lost_rows(values, &packs, &damaged))
        };
        let stored = store
            .readable()?
            .find_map(|version| version.and_then(|v| v.cells(|_| true)).if_readable().transpose());
        for (keys, values) in stored.transpose()?.unwrap_or_default() {
            add(&keys, &values);
        }
        for checkpoint in checkpoints {
            checkpoint.columns().for_each(|(keys, values)| add(keys, values));
        }
        Ok(cells)
    }

    /// Adds the cells with these formulas from the last version of each of a few earlier recipes.
    pub(crate) fn add_older_versions(
        &mut self,
        store: &Store,
        formulas: &HashSet<u128>,
    ) -> Result<()> {
        let packs: HashMap<PackId, u64> = store.packs()?.into_iter().collect();
        let (damaged, mut recipes) = (store.damaged()?, HashSet::default());
        for version in store.readable()?.take(OLDER_VERSIONS) {
            let version = version?;
            let Origin { sql, functions, added, .. } = version.record().origin.clone();
            // The first is the newest version, whose cells are indexed already.
            if recipes.insert((sql, functions, added)) && recipes.len() > 1 {
                let cells = version.cells(|formula| formulas.contains(&formula)).if_readable()?;
                for (keys, values) in cells.unwrap_or_default() {
                    self.add(&keys, &values, &lost_rows(&values, &packs, &damaged));
                }
            }
            if recipes.len() > OLDER_RECIPES {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn add_checkpoints(&mut self, checkpoints: &[Checkpoint]) {
        let columns = || checkpoints.iter().flat_map(Checkpoint::columns);
        self.positions.reserve(columns().map(|(keys, _)| keys.len() - keys.null_count()).sum());
        columns().for_each(|(keys, values)| self.add(keys, values, &[]));
    }

    pub(crate) fn has(&self, key: CellKey) -> bool {
        self.positions.contains_key(&key)
    }

    /// The key of every cell.
    pub fn keys(&self) -> impl Iterator<Item = CellKey> {
        self.positions.keys().copied()
    }

    /// The column of the cells with these keys.
    pub(crate) fn gather(&self, keys: &[CellKey], data_type: &DataType) -> Result<ArrayRef> {
        // Arrow interleaves only one type, so arrays of other types are replaced by an empty one.
        let empty = new_empty_array(data_type);
        let fitting = self
            .arrays
            .iter()
            .map(|array| if array.data_type() == data_type { array } else { &empty });
        let arrays: Vec<&dyn Array> = fitting.chain([&empty]).map(AsRef::as_ref).collect();
        let position = |key: &CellKey| {
            let &(array, row) = self.positions.get(key)?;
            (!arrays[array as usize].is_empty()).then_some((array as usize, row as usize))
        };
        let positions: Option<Vec<_>> = keys.par_iter().map(position).collect();
        let positions = positions.ok_or_else(|| {
            BuildError::Recipe(format!(
                "a stored cell is not of the recipe's type {data_type}; build into a new folder"
            ))
        })?;
        Ok(interleave(&arrays, &positions)?)
    }

    /// The first cell with a key wins, so that an unchanged dataset keeps its payload locations.
    fn add(&mut self, keys: &ArrayRef, values: &ArrayRef, lost: &[bool]) {
        self.positions.reserve(keys.len());
        for (row, key) in CellKey::all_in(keys).enumerate() {
            if let Some(key) = key.filter(|_| lost.get(row) != Some(&true)) {
                self.positions.entry(key).or_insert((self.arrays.len() as u32, row as u32));
            }
        }
        self.arrays.push(values.clone());
    }
}

fn lost_rows(values: &ArrayRef, packs: &HashMap<PackId, u64>, damaged: &Damaged) -> Vec<bool> {
    let is_lost = |tensor: wavefeed_tensor::Tensor<'_>| {
        tensor.location().is_none_or(|location| {
            let end = location.extent().end;
            packs.get(&location.pack).is_none_or(|&size| size < end) || damaged.has(location)
        })
    };
    (0..values.len())
        .into_par_iter()
        .map(|row| tensor_at(values, row).is_some_and(is_lost))
        .collect()
}
