//! Common Voice: a TSV for each split, and MP3s in `clips`.

use std::path::{Path, PathBuf};

use arrow::array::Float64Array;
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use wavefeed_files::{first_file, is_file, is_folder};

use crate::ReadContext;
use crate::error::Result;
use crate::parted::{Digest, digest};
use crate::paths::folder_of;
use crate::syntax::delimited::{self, Quoting, SEPARATORS};
use crate::table::{Table, roles, times};

const SPLITS: [&str; 3] = ["train", "dev", "test"];

/// A release's TSV files: one per split, or else `validated.tsv`, which the splits are taken from.
pub(super) fn lists(folder: &Path) -> Result<Vec<PathBuf>> {
    if !is_folder(&folder.join("clips"))? {
        return Ok(Vec::new());
    }
    let list = |name: &&str| first_file([folder.join(format!("{name}.tsv"))]).transpose();
    let splits: Vec<_> = SPLITS.iter().filter_map(list).try_collect()?;
    Ok(if splits.is_empty() { Vec::from_iter(list(&"validated").transpose()?) } else { splits })
}

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let mut table = delimited::read(path, SEPARATORS, Quoting::Unlikely)?;
    let bases = context.candidates(folder_of(path));
    let candidates = bases.into_iter().flat_map(|base| [base.join("clips"), base]).collect();
    roles::attach_audio_in(&mut table, candidates, context)?;
    table.alias("text", &["sentence"]);
    table.alias("speaker", &["client_id"]);
    let durations = path.with_file_name("clip_durations.tsv");
    if is_file(&durations)? && !table.has("duration") {
        add_durations(&mut table, &durations)?;
    }
    Ok(table)
}

/// Adds durations as metadata that trims no audio, because an MP3's decoded length differs from the
/// stated one.
fn add_durations(table: &mut Table, path: &Path) -> Result<()> {
    let stated = delimited::read(path, SEPARATORS, Quoting::Never)?;
    let clips = stated.require("clip")?;
    stated.require("duration[ms]")?;
    let milliseconds = times::seconds(&stated, "duration[ms]")?;
    let key = |clip: Option<&str>| digest(clip.unwrap_or_default());
    let mut by_clip = HashMap::<Digest, f64>::with_capacity(stated.rows());
    clips.zip(&milliseconds).in_order(|(clips, milliseconds)| {
        for (clip, milliseconds) in clips.iter().zip(&milliseconds) {
            match milliseconds {
                Some(milliseconds) => by_clip.insert(key(clip), milliseconds / 1000.0),
                None => by_clip.remove(&key(clip)),
            };
        }
        Ok(())
    })?;
    let seconds = table.require("path")?.store(|clips| {
        Ok(clips.iter().map(|clip| by_clip.get(&key(clip)).copied()).collect::<Float64Array>())
    })?;
    table.set("duration", seconds);
    Ok(())
}
