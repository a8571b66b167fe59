//! Adds the columns that every manifest has, where the source has none of its own.

use arrow::array::{ArrayRef, StringArray};
use wavefeed_tensor::{AudioColumn, AudioRef};

use super::Table;
use crate::error::Result;
use crate::parted::Texts;
use crate::paths::parent_name;
use crate::strings::{append, by_row};

/// Adds the missing standard columns, except `id` and `split`, to a table of `source`.
pub(crate) fn complete(table: &mut Table, source: &str) -> Result<()> {
    if let Some(ids) = table.text("id")? {
        table.set("id", ids);
    }
    if let Some(audio) = table.audio().cloned() {
        for name in ["path", "start", "duration"] {
            if let Some(field) = audio.field(name).filter(|_| !table.has(name)) {
                table.set(name, field);
            }
        }
        if !table.has("folder") {
            table.set("folder", audio.try_map(|references| folders(&references)));
        }
    }
    if !table.has("source") {
        table.set("source", Texts::repeated(&table.parts, source));
    }
    Ok(())
}

fn folders(references: &ArrayRef) -> Result<StringArray> {
    fn folder<'a>(audio: &'a AudioRef<'_>) -> Option<&'a str> {
        let member = audio.member.filter(|_| audio.row.is_none());
        member.and_then(parent_name).or_else(|| parent_name(&audio.path))
    }

    let column = AudioColumn::new(references);
    Ok(by_row(references.len(), |row, folders| {
        match column.and_then(|column| column.get(row)).as_ref().and_then(folder) {
            Some(folder) => append(folders, &[folder]),
            None => {
                folders.append_null();
                Ok(())
            }
        }
    })?)
}
