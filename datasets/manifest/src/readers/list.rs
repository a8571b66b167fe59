//! One recording a line, by path or by name.

use std::path::Path;

use arrow::array::Array;

use crate::error::Result;
use crate::paths::is_audio;
use crate::syntax::text;
use crate::table::{Cells, Table, roles};
use crate::{Purpose, Reading};

pub(super) fn read(path: &Path, reading: &mut Reading) -> Result<Table> {
    let mut cells = Cells::default();
    cells.declare("path").ok();
    text::lines(path, |line, text| {
        cells.start_row(line)?;
        // Windows' "Copy as path" adds quotes.
        cells.set_text(
            "path",
            text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text),
        )
    })?;
    let mut table = cells.finish(path)?;
    let names = table.require("path")?;
    if !names.is_empty() && !names.iter().flatten().any(is_audio) {
        match reading.find_named(&table.base, &names)? {
            Some(paths) => table.set_text("path", paths),
            None if reading.purpose == Purpose::Join => table.columns.clear(),
            None => {}
        }
        table.set_text("id", names);
    }
    roles::attach_audio(&mut table, reading)?;
    Ok(table)
}
