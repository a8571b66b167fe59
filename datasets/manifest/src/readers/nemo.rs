//! NeMo's JSON lines.

use std::path::Path;

use arrow::array::{Array, StringArray, StringBuilder};
use arrow::datatypes::DataType;
use wavefeed_files::is_file;

use super::nemo_tarred;
use crate::error::Result;
use crate::strings::append;
use crate::syntax::{json, text};
use crate::table::{Table, leave_out_skipped, roles};
use crate::{ReadContext, paths};

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let mut table = json::read(path)?;
    roles::fold_case(&mut table);
    // Skip before validating, since a row is often marked `_skipme` because it is invalid.
    leave_out_skipped(&mut table, context)?;
    refuse_lists(&table)?;
    fill(&mut table, "audio_filepath", "audio_filename")?;
    if table.get("channel_selector").is_some_and(|selector| {
        !selector.data_type().is_numeric() && selector.null_count() < table.rows
    }) {
        return Err(table.invalid("`channel_selector` is supported only as one channel's number; use mono() in the recipe to average"));
    }
    table.alias("channel", &["channel_selector"]);
    table.alias("label", &["command", "target"]);
    match nemo_tarred::archives(path, &table, context)? {
        Some(folder) => nemo_tarred::attach_audio(&mut table, &folder, context)?,
        None => roles::attach_audio(&mut table, context)?,
    }
    if let Some(files) = table.text("text_filepath")? {
        let texts = read_texts(&table, &files)?;
        table.set_text("text", texts);
    }
    fill(&mut table, "text", "normalized_text")?;
    Ok(table)
}

fn refuse_lists(table: &Table) -> Result<()> {
    let Some(paths) = table.get("audio_filepath") else { return Ok(()) };
    let row = match paths.data_type() {
        DataType::List(_) => (0..table.rows).find(|&row| paths.is_valid(row)),
        _ => table
            .require("audio_filepath")?
            .iter()
            .position(|path| path.is_some_and(|path| path.starts_with("[\""))),
    };
    let problem = "`audio_filepath` is a list, and a file for each channel is not supported; \
                   merge the files, or give each a key NAME_path";
    row.map_or(Ok(()), |row| Err(table.invalid_row(row, problem)))
}

/// Fills the missing values of the column `name` from the column `other`.
fn fill(table: &mut Table, name: &str, other: &str) -> Result<()> {
    if let Some(others) = table.text(other)? {
        let filled = match table.text(name)? {
            Some(own) => own.iter().zip(&others).map(|(own, other)| own.or(other)).collect(),
            None => others,
        };
        table.set_text(name, filled);
    }
    Ok(())
}

/// Each row's `text`, or else what its `text_filepath` holds.
fn read_texts(table: &Table, files: &StringArray) -> Result<StringArray> {
    let own = table.text("text")?.unwrap_or_else(|| StringArray::new_null(table.rows));
    let files = paths::resolve(&table.base, &paths::with_slashes(files))?;
    let mut texts = StringBuilder::new();
    for (row, given) in own.iter().zip(&files).enumerate() {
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
