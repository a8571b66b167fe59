//! Adds the columns that every manifest has, where the source has none of its own.

use std::sync::Arc;

use arrow::array::{Array, StringArray};
use wavefeed_udfs::{AudioColumn, AudioRef};

use super::{Table, references};
use crate::manifest::error::Result;
use crate::manifest::paths::parent_name;
use crate::manifest::strings::{append, by_row, repeated};

/// Completes a table of `source`, which the user may have given a `split`.
pub(in crate::manifest) fn complete(
    table: &mut Table,
    source: &str,
    split: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    if let Some(ids) = table.text("id")? {
        table.set_text("id", ids);
    }
    if let Some(audio) = table.get("audio").filter(|_| table.has_audio()).cloned() {
        for name in ["path", "start", "duration"] {
            if !table.has(name) {
                table.set(name, references::field(&audio, name).clone());
            }
        }
        if let Some(audio) = AudioColumn::new(&audio).filter(|_| !table.has("folder")) {
            table.set_text("folder", folders(audio, table.rows)?);
        }
    }
    if !table.has("source") {
        table.set_text("source", repeated(source, table.rows)?);
    }
    let splits = splits(table, split, warnings)?;
    table.set("split", Arc::new(splits));
    Ok(())
}

fn folders(audio: AudioColumn<'_>, rows: usize) -> Result<StringArray> {
    fn folder<'a>(audio: &'a AudioRef<'_>) -> Option<&'a str> {
        let member = audio.member.filter(|_| audio.row.is_none());
        member.and_then(parent_name).or_else(|| parent_name(&audio.path))
    }

    Ok(by_row(rows, |row, folders| match audio.get(row).as_ref().and_then(folder) {
        Some(folder) => append(folders, &[folder]),
        None => {
            folders.append_null();
            Ok(())
        }
    })?)
}

/// A row's own split comes first, so that naming a source never moves test clips into training.
fn splits(table: &Table, given: Option<&str>, warnings: &mut Vec<String>) -> Result<StringArray> {
    let fallback = given.or(table.split.as_deref());
    let Some(own) = table.text("split")? else {
        return Ok(match fallback {
            Some(split) => repeated(split, table.rows)?,
            None => StringArray::new_null(table.rows),
        });
    };
    if let Some((given, other)) =
        given.and_then(|given| Some((given, own.iter().flatten().find(|own| *own != given)?)))
    {
        warnings.push(format!(
            "{}: its rows keep their own split, such as {other:?}, not {given:?}",
            table.origin
        ));
    }
    Ok(match fallback.filter(|_| own.null_count() > 0) {
        Some(fallback) => own.iter().map(|own| own.or(Some(fallback))).collect(),
        None => own,
    })
}
