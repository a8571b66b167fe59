//! Speech Commands: `WORD/SPEAKER_nohash_N.wav`, with lists of the held-out files.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use wavefeed_files::first_file;

use super::files::{Files, of_files};
use crate::ReadContext;
use crate::error::Result;
use crate::paths::parent_name;
use crate::syntax::text;
use crate::table::Table;

const LISTS: [(&str, &str); 2] = [("validation_list.txt", "valid"), ("testing_list.txt", "test")];
const NOISE: &str = "_background_noise_";

pub(super) fn is_corpus(folder: &Path) -> Result<bool> {
    Ok(first_file(LISTS.map(|(list, _)| folder.join(list)))?.is_some())
}

pub(super) fn has_lists(files: &Files) -> bool {
    LISTS.iter().any(|(list, _)| files.has(list))
}

pub(super) fn read(folder: &Path, files: &Files, context: &mut ReadContext) -> Result<Table> {
    let mut held_out = HashMap::new();
    for (list, split) in LISTS.iter().filter(|(list, _)| files.has(list)) {
        text::lines(&files.text_file(list)?, |_, file| {
            held_out.insert(file.replace('\\', "/").trim_start_matches("./").to_owned(), *split);
            Ok(())
        })?;
    }
    let words = files.audio.iter().filter(|file| parent_name(file) != Some(NOISE)).collect_vec();
    if words.len() < files.audio.len() {
        let noise = folder.join(NOISE);
        context.warn(
            noise.display(),
            "it is no word and is left out; add it with --table to mix it in",
        );
    }
    let speaker =
        |file: &&'_ String| Some(file.rsplit('/').next()?.split_once("_nohash_")?.0.to_owned());
    let mut table = of_files(folder, &words)?;
    table.set_whole_text("label", words.iter().map(|file| parent_name(file)).collect())?;
    table.set_whole_text("speaker", words.iter().map(speaker).collect())?;
    table.set_whole_text(
        "split",
        words.iter().map(|file| held_out.get(*file).copied().or(Some("train"))).collect(),
    )?;
    Ok(table)
}
