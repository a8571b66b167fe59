//! LibriSpeech: `PART/SPEAKER/CHAPTER/SPEAKER-CHAPTER-N.flac`, with a transcript file per chapter.

use std::collections::BTreeMap;
use std::path::Path;

use arrow::array::StringArray;
use itertools::Itertools;

use super::files::{Files, of_files};
use crate::error::{Result, quoted};
use crate::paths::stem;
use crate::syntax::text::{self, first_word};
use crate::table::Table;
use crate::{ReadContext, splits};

pub(super) const TRANSCRIPTS: &str = ".trans.txt";

pub(super) fn read(folder: &Path, files: &Files, context: &mut ReadContext) -> Result<Table> {
    // Keyed by path without extension, since copies of the corpus are often in another format.
    let mut texts = BTreeMap::new();
    for name in files.ending_in(TRANSCRIPTS) {
        let chapter = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        text::lines(&files.text_file(name)?, |line, text| {
            let (id, text) = first_word(text);
            match texts.insert(format!("{chapter}{id}"), (line, text.to_owned())) {
                Some((first, _)) => {
                    Err(format!("the id {} is already on line {first}; keep one", quoted(id)))
                }
                None => Ok(()),
            }
        })?;
    }
    let mut rows = files
        .audio
        .iter()
        .map(|file| (file.clone(), texts.remove(stem(file)).map(|(_, text)| text)))
        .collect_vec();
    if let Some((file, _)) = rows.iter().find(|(_, text)| text.is_none()) {
        context
            .warn(folder.display(), format_args!("some audio has no transcript, such as {file}"));
    }
    // A transcript without audio keeps its row, so that a build names the missing file.
    rows.extend(texts.into_iter().map(|(stem, (_, text))| (format!("{stem}.flac"), Some(text))));
    rows.sort_unstable();

    let (paths, texts): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let ids = || paths.iter().map(|path| stem(path.rsplit('/').next().unwrap_or(path)));
    let mut table = of_files(folder, &paths)?;
    table.set_whole_text("id", StringArray::from_iter_values(ids()))?;
    table.set_whole_text("text", texts.into())?;
    table.set_whole_text("speaker", ids().map(|id| id.split('-').next()).collect())?;
    table.set_whole_text("chapter", ids().map(|id| id.split('-').nth(1)).collect())?;
    let above = folder.to_string_lossy();
    table.set_whole_text(
        "split",
        paths.iter().map(|path| part(path.rsplit('/').chain(above.rsplit('/')))).collect(),
    )?;
    Ok(table)
}

/// The corpus subset, such as `train-clean-100`, from a path's components in reverse order.
fn part<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let name = names.nth(3)?.to_lowercase();
    splits::split_in_name(&name).is_some_and(|split| name.starts_with(split)).then_some(name)
}
