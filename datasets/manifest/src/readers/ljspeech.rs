//! Pipe-separated lists without a header: LJ Speech and the corpora modelled on it.

use std::path::Path;

use itertools::Itertools;

use super::pipe_columns::name_columns;
use crate::ReadContext;
use crate::columns::{ColumnRole, Role};
use crate::error::Result;
use crate::paths::is_audio;
use crate::strings::bytes_of;
use crate::syntax::delimited::{self, Header, Quoting};
use crate::syntax::header::column_name;
use crate::syntax::text::{self, Head};
use crate::table::{Table, TableBuilder, roles};

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let header = Header::find(&Head::of(path)?, &['|']).filter(|header| !header.is_data());
    let has_header = header.is_some_and(|header| {
        let is_given = |given: &ColumnRole| header.has(&column_name(&given.column));
        header.names().next().is_some_and(|first| first == "id" || roles::names_paths(first))
            || context.columns.iter().any(is_given)
            || header.usual_names() > 1
                && !header.names().any(|name| name.contains(char::is_numeric))
    });
    let mut table = if has_header {
        delimited::read(path, &['|'], Quoting::Unlikely)?
    } else {
        without_header(path, context)?
    };
    roles::prepare(&mut table, context)?;
    if let Some(first) = table.columns.keys().next().cloned()
        && roles::audio_column(&table)?.is_none()
    {
        let has_paths = table.require(&first)?.has(is_audio)?;
        table.alias(if has_paths { "path" } else { "id" }, &[&first]);
    }
    let is_by_id = roles::audio_column(&table)?.is_none();
    if let Some(ids) = table.text("id")?.filter(|_| is_by_id) {
        table.roles.note(Role::Path, "id");
        let usual = ids.map(|ids| ids.iter().map(|id| Some(format!("wavs/{}.wav", id?))).collect());
        table.set("path", context.find_named(&table.base, &ids)?.unwrap_or(usual));
    }
    let bases = context.candidates(&table.base);
    let candidates = bases.into_iter().flat_map(|base| [base.clone(), base.join("wavs")]).collect();
    roles::attach_audio_in(&mut table, candidates, context)?;
    Ok(table)
}

fn without_header(path: &Path, context: &ReadContext) -> Result<Table> {
    let (mut builder, mut names) = (TableBuilder::default(), Vec::new());
    text::lines(path, |line, text| {
        let fields = text.split('|').map(str::trim).collect_vec();
        if fields.iter().all(|field| field.is_empty()) || names.is_empty() && text.starts_with("# ")
        {
            return Ok(());
        }
        if names.is_empty() {
            names = (1..=fields.len()).map(|number| format!("column_{number}")).collect();
        }
        if fields.len() < 2 || fields.iter().skip(names.len()).any(|extra| !extra.is_empty()) {
            return Err(format!(
                "the line has {} fields and the first has {}; a field cannot hold '|' or a line break",
                fields.len(),
                names.len().max(2)
            ));
        }
        builder.start_row(line)?;
        names.iter().zip(fields).try_for_each(|(name, field)| builder.set_text(name, field))
    })?;
    let mut table = builder.finish(path)?;
    if context.has_numbered_columns() {
        return Ok(table);
    }
    let columns: Vec<_> = names.iter().map(|name| table.require(name)?.whole()).try_collect()?;
    let Some(named) = name_columns(&columns) else {
        return Err(table.invalid(
            "its fields do not show which is the text, the speaker or a time; add a header line such as \
             `id|speaker|text` or `path|start|end|text`, or name them by position, as in --column speaker=column_2 --column text=column_3",
        ));
    };
    for (index, name) in named {
        let _ = table.columns.replace_index(index, name.to_owned());
        let roles = [Role::Text, Role::Speaker, Role::Language, Role::Split];
        if let Some(role) = roles.into_iter().find(|role| role.name() == name) {
            table.roles.note(role, &names[index]);
        }
    }
    for (name, column) in names.iter().zip(&columns) {
        if bytes_of(column).is_empty() {
            table.columns.shift_remove(name);
        }
    }
    Ok(table)
}
