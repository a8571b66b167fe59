//! NeMo's JSON lines.

use std::path::Path;

use arrow::array::{StringArray, StringBuilder};
use wavefeed_files::is_file;

use super::nemo_tarred;
use crate::error::Result;
use crate::parted::Texts;
use crate::strings::append;
use crate::syntax::{json, text};
use crate::table::{Table, channel_files, leave_out_skipped, roles};
use crate::{ReadContext, paths};

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let mut table = json::read(path)?;
    roles::fold_case(&mut table);
    // Skip before validating, since a row is often marked `_skipme` because it is invalid.
    leave_out_skipped(&mut table, context)?;
    if let Some(selector) = table.get("channel_selector")
        && !selector.data_type().is_numeric()
        && selector.has_values()?
    {
        return Err(table.invalid("`channel_selector` is supported only as one channel's number; use mono() in the recipe to average"));
    }
    table.alias("channel", &["channel_selector"]);
    let more_files = channel_files::take_lists(&mut table, "audio_filepath")?;
    fill(&mut table, "audio_filepath", "audio_filename")?;
    table.alias("label", &["command", "target"]);
    match nemo_tarred::archives(path, &table, context)? {
        Some(_) if let Some(row) = channel_files::first_row(more_files.as_ref())? => {
            return Err(table
                .invalid_row(row, "a file for each channel is not read from tars; unpack them"));
        }
        Some(folder) => nemo_tarred::attach_audio(&mut table, &folder, context)?,
        None => roles::attach_audio(&mut table, context)?,
    }
    channel_files::attach(&mut table, more_files)?;
    if let Some(files) = table.text("text_filepath")? {
        let texts = read_texts(&table, &files)?;
        table.set("text", texts);
    }
    fill(&mut table, "text", "normalized_text")?;
    Ok(table)
}

/// Fills the missing values of the column `name` from the column `other`.
fn fill(table: &mut Table, name: &str, other: &str) -> Result<()> {
    table.text(other)?.map_or(Ok(()), |others| table.fill(name, others))
}

/// Each row's `text`, or else what its `text_filepath` holds.
fn read_texts(table: &Table, files: &Texts) -> Result<Texts> {
    let own = table.text("text")?.unwrap_or_else(|| Texts::nulls(&table.parts));
    let files = paths::resolve_all(&table.base, &files.map(|files| paths::with_slashes(&files)))?;
    let rows = own.zip(&files).with_first_rows();
    rows.store(|(first, (own, files))| read_part(table, first, &own, &files))
}

fn read_part(
    table: &Table,
    first: usize,
    own: &StringArray,
    files: &StringArray,
) -> Result<StringArray> {
    let mut texts = StringBuilder::new();
    for (row, given) in (first..).zip(own.iter().zip(files)) {
        match given {
            (Some(text), _) => texts.append_value(text),
            (None, Some(file)) if is_file(file.as_ref())? => {
                let text = text::document(Path::new(file))?;
                append(&mut texts, &[&text.lines().collect::<Vec<_>>().join(" ")])?;
            }
            (None, Some(file)) => {
                return Err(
                    table.invalid_row(row, format_args!("its `text_filepath` {file} is not there"))
                );
            }
            (None, None) => texts.append_null(),
        }
    }
    Ok(texts.finish())
}
