//! Stops a build in which audio would move to another split because its path changed, as when a
//! recipe holds out by absolute path and the corpus is mounted elsewhere. A model trained on the
//! old version would then be tested on its own training data.

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::HashMap;
use indexmap::IndexSet;
use rayon::prelude::*;
use wavefeed_sql::printable;
use wavefeed_store::{
    Contents, IfReadable, LOCATION, Origin, Snapshot, StoreError, ids, key_column,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::locations::{self, Location};
use crate::error::{BuildError, Result};

/// What the name of a split that is not held out begins with.
const TRAIN: &str = "train";

/// Fails if audio that `before` had is now at another path and in another split, or if a held-out
/// clip has lost its split, which would let feeds train on it.
pub(crate) fn check(before: &Snapshot, contents: &Contents, origin: &Origin) -> Result<()> {
    let has = |name: &str| contents.rows.schema().column_with_name(name).is_some();
    if !has(LOCATION) || !before.has_column("split") {
        return Ok(());
    }
    let mut keys = before.record().origin.formulas.keys().map(|column| key_column(column));
    let Some(source) =
        before.has_column(LOCATION).then(|| LOCATION.into()).or(keys.find(|it| has(it)))
    else {
        return Ok(());
    };
    let wanted = [source.as_str(), "id", "path", "split"];
    let new = contents.rows.select(&wanted)?;
    let located = |clips: &RecordBatch, origin| match source.as_str() {
        LOCATION => Ok(locations::read(clips.column(0))),
        _ => locations::estimate(clips, clips.column(0), origin),
    };

    let mut places = Vec::with_capacity(new.rows());
    for part in new.parts() {
        places.extend(located(&part?, origin)?.iter().map(Location::hash));
    }
    places.par_sort_unstable();
    let mut old = OldSplits::default();
    let read = before.parts(&wanted).try_for_each(|part| -> Result<_, StoreError> {
        let part = part?;
        old.add(&located(&part, &before.record().origin)?, splits(&part), &places);
        Ok(())
    });
    if read.if_readable()?.is_none() {
        return Ok(());
    }
    drop(places);
    old.pairs.par_sort_unstable();

    let (mut rows, mut example) = (0, None);
    for part in new.parts() {
        let part = part?;
        let (locations, splits) = (located(&part, origin)?, splits(&part));
        for ((id, location), to) in ids(&part).zip(locations).zip(splits.iter().flatten()) {
            let Some(from) = old.left_for(location.audio, to) else { continue };
            let shown = |split: Option<&str>| printable(split.unwrap_or("no split")).into_owned();
            example.get_or_insert_with(|| {
                format!("{} from {} to {}", printable(id), shown(from), shown(to))
            });
            rows += 1;
        }
    }
    example.map_or(Ok(()), |example| Err(BuildError::Resplit { rows, example }))
}

/// The splits that audio had in the old version. Each split is a position in `names`.
#[derive(Default)]
struct OldSplits {
    names: IndexSet<Option<String>>,
    /// A hash of each clip's audio and split.
    pairs: Vec<u64>,
    moved: HashMap<u64, usize>,
    held_out: HashMap<u64, usize>,
}

impl OldSplits {
    /// Adds clips, given the sorted hashes of the locations that the new version has.
    fn add(&mut self, locations: &[Location], splits: Option<StringArray>, places: &[u64]) {
        // A clip that is still at its old path has not moved, even if it has a copy elsewhere.
        let is_gone = |location: &Location| places.binary_search(&location.hash()).is_err();
        let gone: Vec<_> = locations.par_iter().map(is_gone).collect();
        for ((location, is_gone), split) in locations.iter().zip(gone).zip(splits.iter().flatten())
        {
            let Some(audio) = location.audio else { continue };
            let start = split.map(|split| split.get(..TRAIN.len()).unwrap_or_default());
            let is_held_out = start.is_some_and(|start| !start.eq_ignore_ascii_case(TRAIN));
            self.pairs.push(pair(audio, split));
            if is_gone || is_held_out {
                let (name, _) = self.names.insert_full(split.map(Into::into));
                self.moved.extend(is_gone.then_some((audio, name)));
                self.held_out.extend(is_held_out.then_some((audio, name)));
            }
        }
    }

    /// The split that this audio has left, if it must not be in the split `to`.
    fn left_for(&self, audio: Option<u64>, to: Option<&str>) -> Option<Option<&str>> {
        let held_out = || self.held_out.get(&audio?).filter(|_| to.is_none());
        let from = self.moved.get(&audio?).or_else(held_out)?;
        self.pairs.binary_search(&pair(audio?, to)).is_err().then(|| self.names[*from].as_deref())
    }
}

fn pair(audio: u64, split: Option<&str>) -> u64 {
    split.map_or(audio, |split| xxh3_64_with_seed(split.as_bytes(), audio))
}

fn splits(clips: &RecordBatch) -> Option<StringArray> {
    let text: ArrayRef = cast(clips.column_by_name("split")?, &DataType::Utf8).ok()?;
    Some(text.as_string().clone())
}
