//! Adds the columns that every manifest has, where the source has none of its own.

use arrow::array::StringArray;
use wavefeed_tensor::{AudioColumn, AudioRef};

use super::{Table, references};
use crate::error::Result;
use crate::paths::parent_name;
use crate::strings::{append, by_row, repeated};

/// Adds the missing standard columns, except `id` and `split`, to a table of `source`.
pub(crate) fn complete(table: &mut Table, source: &str) -> Result<()> {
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
