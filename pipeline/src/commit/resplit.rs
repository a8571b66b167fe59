//! Stops a build in which audio would move to another split because its path changed, as when a
//! recipe holds out by absolute path and the corpus is mounted elsewhere. A model trained on the
//! old version would then be tested on its own training data.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, UInt64Type};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_sql::printable;
use wavefeed_store::{Attachment, Contents, IfReadable, Origin, Snapshot, hash_rows};
use wavefeed_tensor::{AudioRef, Leaf, Leaves, TENSOR, holds_leaves};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::referenced::Referenced;
use crate::error::{BuildError, Result};
use crate::plan::{CellPlan, chain, hash_span};

/// For each clip, a hash of its audio, if that is known, and a hash of its path and its id.
#[derive(Debug, PartialEq)]
pub(crate) struct Locations {
    audio: UInt64Array,
    path: UInt64Array,
}

impl Locations {
    /// The locations of `clips`, which are these `rows` of the plan. `None` if the clips have no
    /// split or no audio.
    pub(crate) fn of<'a>(
        cell_plan: &'a CellPlan,
        rows: &[u32],
        clips: &RecordBatch,
        referenced: &Referenced<'a>,
    ) -> Result<Option<Self>> {
        let is_audio = |column: &ArrayRef| {
            *column.data_type() == TENSOR || AudioRef::is_type(column.data_type())
        };
        let inputs = cell_plan.inputs.columns();
        let nested = || inputs.iter().position(|column| holds_leaves(column.data_type()));
        let input = inputs.iter().position(is_audio).or_else(nested);
        let Some(input) = input.filter(|_| clips.column_by_name("split").is_some()) else {
            return Ok(None);
        };
        let (column, names) = (cell_plan.inputs.column(input), hash_names(clips)?);
        let leaves = Leaves::new(column);
        let locate = |(&row, name): (&u32, u64)| {
            let audio = match leaves.iter().flat_map(|it| it.of_row(row as usize)).next() {
                Some(Leaf::Reference(audio)) => audio,
                Some(Leaf::Tensor(tensor)) => return (Some(tensor.content_hash() as u64), name),
                None => return (None, name),
            };
            let decoded =
                cell_plan.audio_files.at(input, row as usize).and_then(|it| it.known_hash());
            let content = decoded.or_else(|| referenced.content(&audio));
            let hash = content.map(|content| chain(content, hash_span(&audio)) as u64);
            (hash, xxh3_64_with_seed(audio.path.as_bytes(), name))
        };
        let (audio, path): (Vec<_>, Vec<_>) = rows.par_iter().zip(names).map(locate).unzip();
        Ok(Some(Self { audio: audio.into(), path: path.into() }))
    }

    pub(crate) fn to_table(&self) -> Result<RecordBatch> {
        let column = |values: &UInt64Array| Arc::new(values.clone()) as ArrayRef;
        Ok(RecordBatch::try_from_iter([
            ("audio", column(&self.audio)),
            ("path", column(&self.path)),
        ])?)
    }

    fn from_table(table: &RecordBatch) -> Option<Self> {
        let column = |name| table.column_by_name(name)?.as_primitive_opt::<UInt64Type>().cloned();
        Some(Self { audio: column("audio")?, path: column("path")? })
    }

    /// Approximates the locations for a version that stored none: a column's cell keys replace the
    /// audio hashes, and the sources' paths replace the clips' paths.
    fn estimate(clips: &RecordBatch, keys: &ArrayRef, origin: &Origin) -> Result<Self> {
        let paths = origin.sources.iter().filter_map(|source| source.path.as_ref());
        let sources = xxh3_64(
            paths.chain(&origin.options.root).map(|path| path.display()).join("\n").as_bytes(),
        );
        Ok(Self {
            audio: hash_rows(keys)?.into_iter().map(|hash| hash as u64).collect(),
            path: hash_names(clips)?.into_iter().map(|name| name ^ sources).collect(),
        })
    }
}

/// Fails if audio that `before` had is now at another path and in another split, or if a held-out
/// clip has lost its split, which would let feeds train on it.
pub(crate) fn check(before: &Snapshot, contents: &Contents, origin: &Origin) -> Result<()> {
    let new = contents.attachments.get(&Attachment::Locations.to_string());
    let Some(new) = new.and_then(Locations::from_table) else { return Ok(()) };
    let kept = before.attachment(Attachment::Locations).if_readable()?.flatten();
    let kept = kept.as_ref().and_then(Locations::from_table);
    let has_nulls = contents.rows.column_by_name("split").is_some_and(|it| it.null_count() > 0);
    if kept.as_ref() == Some(&new) && !has_nulls {
        return Ok(());
    }
    let wanted = ["id", "path", "split"].map(|name| before.schema().index_of(name).ok());
    let Some(old_clips) = before.read(wanted.into_iter().flatten()).if_readable()? else {
        return Ok(());
    };
    let (Some(old_splits), Some(new_splits)) = (splits(&old_clips), splits(&contents.rows)) else {
        return Ok(());
    };
    let formulas = &before.record().origin.formulas;
    let (old, new) =
        match (kept, contents.keys.iter().find(|(name, _)| formulas.contains_key(name))) {
            (Some(old), _) => (old, new),
            (None, Some((column, keys))) => (
                Locations::estimate(&old_clips, &before.keys(column)?, &before.record().origin)?,
                Locations::estimate(&contents.rows, keys, origin)?,
            ),
            (None, None) => return Ok(()),
        };

    // A clip that is still at its old path has not moved, even if it has a copy elsewhere.
    let paths: HashSet<_> = new.audio.iter().zip(new.path.values()).collect();
    let (mut old_pairs, mut moved_from, mut held_out) =
        (HashSet::default(), HashMap::default(), HashMap::default());
    for ((audio, path), split) in old.audio.iter().zip(old.path.values()).zip(&old_splits) {
        old_pairs.insert((audio, split));
        if audio.is_some() && !paths.contains(&(audio, path)) {
            moved_from.insert(audio, split);
        }
        if audio.is_some() && split.is_some_and(|split| !split.to_lowercase().starts_with("train"))
        {
            held_out.insert(audio, split);
        }
    }
    let mut resplit =
        contents.ids().zip(&new.audio).zip(&new_splits).filter_map(|((id, audio), to)| {
            let from = moved_from.get(&audio).or(held_out.get(&audio).filter(|_| to.is_none()));
            Some((id, *from.filter(|_| !old_pairs.contains(&(audio, to)))?, to))
        });
    let Some((id, from, to)) = resplit.next() else { return Ok(()) };
    let shown = |split: Option<&str>| printable(split.unwrap_or("no split")).into_owned();
    let example = format!("{} from {} to {}", printable(id), shown(from), shown(to));
    Err(BuildError::Resplit { rows: 1 + resplit.count(), example })
}

/// A hash of each clip's `id`, and of its `path` if that is stored.
fn hash_names(clips: &RecordBatch) -> Result<Vec<u64>> {
    let mut names = vec![0; clips.num_rows()];
    for column in ["id", "path"].into_iter().filter_map(|name| clips.column_by_name(name)) {
        names
            .iter_mut()
            .zip(hash_rows(column)?)
            .for_each(|(name, hash)| *name = chain((*name).into(), hash) as u64);
    }
    Ok(names)
}

fn splits(clips: &RecordBatch) -> Option<StringArray> {
    Some(cast(clips.column_by_name("split")?, &DataType::Utf8).ok()?.as_string().clone())
}
