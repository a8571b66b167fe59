//! One recording per line, by path or by name.

use std::path::Path;

use crate::error::Result;
use crate::paths::is_audio;
use crate::syntax::text;
use crate::table::{Table, TableBuilder, roles};
use crate::{Purpose, ReadContext};

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let mut builder = TableBuilder::default();
    builder.declare("path").ok();
    text::lines(path, |line, text| {
        builder.start_row(line)?;
        // Windows' "Copy as path" adds quotes.
        builder.set_text(
            "path",
            text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text),
        )
    })?;
    let mut table = builder.finish(path)?;
    let names = table.require("path")?;
    if table.rows() > 0 && !names.has(is_audio)? {
        match context.find_named(&table.base, &names)? {
            Some(paths) => table.set("path", paths),
            None if context.purpose == Purpose::Join => table.columns.clear(),
            None => {}
        }
        table.set("id", names);
    }
    roles::attach_audio(&mut table, context)?;
    Ok(table)
}
