//! Which audio each clip has and where it lies, as a version stores it in its hidden column.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_store::{CellKey, Origin, StoreError, hash_rows};
use wavefeed_tensor::{AudioRef, Leaf, Leaves, TENSOR, holds_leaves};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::referenced::Referenced;
use crate::plan::{CellPlan, chain, hash_span};

/// A hash of a clip's audio, if that is known, and a hash of its path and its id.
#[derive(Clone, Copy, Debug)]
pub(super) struct Location {
    pub(super) audio: Option<u64>,
    path: u64,
}

impl Location {
    pub(super) fn hash(&self) -> u64 {
        xxh3_64(&self.to_bytes())
    }

    fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.path) << 64 | u128::from(self.audio.unwrap_or(0))).to_le_bytes()
    }
}

/// The program's input that has each clip's audio.
pub(super) fn audio_input(inputs: &Schema) -> Option<usize> {
    let types = || inputs.fields().iter().map(|field| field.data_type());
    types().position(|it| *it == TENSOR || AudioRef::is_type(it)).or(types().position(holds_leaves))
}

/// The column of locations for `clips`, which are these `rows` of the plan.
pub(super) fn column(
    (cell_plan, input): (&CellPlan, usize),
    rows: &[u32],
    clips: &RecordBatch,
    referenced: &Referenced,
) -> Result<ArrayRef, StoreError> {
    let leaves = Leaves::new(cell_plan.inputs.column(input));
    let locate = |(&row, path): (&u32, u64)| {
        let audio = match leaves.iter().flat_map(|it| it.of_row(row as usize)).next() {
            Some(Leaf::Reference(audio)) => audio,
            Some(Leaf::Tensor(it)) => {
                return Location { audio: Some(it.content_hash() as u64), path };
            }
            None => return Location { audio: None, path },
        };
        let decoded = cell_plan.audio_files.at(input, row as usize).and_then(|it| it.known_hash());
        let content = decoded.or_else(|| referenced.content(&audio));
        Location {
            audio: content.map(|content| chain(content, hash_span(&audio)) as u64),
            path: xxh3_64_with_seed(audio.path.as_bytes(), path),
        }
    };
    let locations = rows.par_iter().zip(hash_names(clips)?).map(locate);
    Ok(CellKey::column(&locations.map(|it| CellKey(it.to_bytes())).collect::<Vec<_>>()))
}

/// The locations in a [`column`].
pub(super) fn read(column: &ArrayRef) -> Vec<Location> {
    let location = |key: Option<CellKey>| {
        let both = key.map_or(0, |key| u128::from_le_bytes(key.0));
        Location { audio: Some(both as u64).filter(|&audio| audio != 0), path: (both >> 64) as u64 }
    };
    CellKey::all_in(column).map(location).collect()
}

/// Approximates the locations for a version that stored none: a column's cell keys replace the
/// audio hashes, and the sources' paths replace the clips' paths.
pub(super) fn estimate(
    clips: &RecordBatch,
    keys: &ArrayRef,
    origin: &Origin,
) -> Result<Vec<Location>, StoreError> {
    let paths = origin.sources.iter().filter_map(|source| source.path.as_ref());
    let paths = paths.chain(&origin.options.root).map(|path| path.display()).join("\n");
    let sources = xxh3_64(paths.as_bytes());
    let location =
        |(key, name): (u128, u64)| Location { audio: Some(key as u64), path: name ^ sources };
    Ok(hash_rows(keys)?.into_iter().zip(hash_names(clips)?).map(location).collect())
}

/// A hash of each clip's `id`, and of its `path` if that is stored.
fn hash_names(clips: &RecordBatch) -> Result<Vec<u64>, StoreError> {
    let mut names = vec![0; clips.num_rows()];
    for column in ["id", "path"].into_iter().filter_map(|name| clips.column_by_name(name)) {
        for (name, hash) in names.iter_mut().zip(hash_rows(column)?) {
            *name = chain((*name).into(), hash) as u64;
        }
    }
    Ok(names)
}
