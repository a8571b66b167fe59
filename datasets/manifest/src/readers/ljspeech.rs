//! Pipe-separated lists without a header: LJ Speech and the corpora modelled on it.

use std::path::Path;

use arrow::array::{Array, StringArray};
use itertools::Itertools;

use crate::ReadContext;
use crate::error::Result;
use crate::paths::is_audio;
use crate::syntax::delimited::{self, Header, Quoting};
use crate::syntax::text::{self, Head};
use crate::table::{Table, TableBuilder, roles};

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let header = Header::find(&Head::of(path)?, &['|']);
    let has_header = header.is_some_and(|header| {
        header.names().next().is_some_and(|first| first == "id" || roles::names_paths(first))
    });
    let mut table = if has_header {
        delimited::read(path, &['|'], Quoting::Unlikely)?
    } else {
        without_header(path)?
    };
    if let Some(ids) = table.text("id")?.filter(|_| roles::audio_column(&table).is_none()) {
        let usual = || ids.iter().map(|id| Some(format!("wavs/{}.wav", id?))).collect();
        table.set_text("path", context.find_named(&table.base, &ids)?.unwrap_or_else(usual));
    }
    let bases = context.candidates(&table.base);
    let candidates = bases.into_iter().flat_map(|base| [base.clone(), base.join("wavs")]).collect();
    roles::attach_audio_in(&mut table, candidates, context)?;
    Ok(table)
}

fn without_header(path: &Path) -> Result<Table> {
    let (mut builder, mut names) = (TableBuilder::default(), Vec::new());
    text::lines(path, |line, text| {
        let fields = text.split('|').map(str::trim).collect_vec();
        if fields.iter().all(|field| field.is_empty()) {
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
    let columns: Vec<_> = names.iter().map(|name| table.require(name)).try_collect()?;
    for (index, name) in name_columns(&columns) {
        let _ = table.columns.replace_index(index, name.to_owned());
    }
    for (name, column) in names.iter().zip(&columns) {
        if values(column).next().is_none() {
            table.columns.shift_remove(name);
        }
    }
    Ok(table)
}

fn values(column: &StringArray) -> impl Iterator<Item = &str> {
    column.iter().flatten().filter(|value| !value.is_empty())
}

/// Infers column names from the values, since each corpus has its own column order.
fn name_columns(columns: &[StringArray]) -> Vec<(usize, &'static str)> {
    let Some(first) = columns.first() else { return Vec::new() };
    let has_paths = values(first).any(is_audio);
    let mut named = vec![(0, if has_paths { "path" } else { "id" })];
    let mut rest = (1..columns.len())
        .filter(|&index| index == 1 || values(&columns[index]).next().is_some())
        .collect_vec();
    let mut take = |name, fits: &dyn Fn(&StringArray) -> bool, keep: usize| {
        let position =
            rest.iter().position(|&index| fits(&columns[index])).filter(|_| rest.len() > keep);
        named.extend(position.map(|position| (rest.remove(position), name)));
        position.is_some()
    };
    let is_decimal = |value: &str| value.contains('.') && value.parse::<f64>().is_ok();
    let is_prose = |column: &StringArray| values(column).any(|value| value.contains(' '));
    let is_number = |column: &StringArray| values(column).all(|value| value.parse::<f64>().is_ok());
    let repeats = |column: &StringArray| values(column).unique().count() * 2 <= column.len();
    let is_copy =
        |column: &StringArray| columns.iter().filter(|other| *other == column).count() > 1;

    take("duration", &|column| is_number(column) && values(column).any(is_decimal), 1);
    if has_paths {
        let _ = take("text", &is_prose, 0)
            || take("text", &|column| !is_number(column), 0)
            || take("text", &|_| true, 0);
        take(
            "normalized_text",
            &|column| is_copy(column) || is_prose(column) && !repeats(column),
            0,
        );
        take("speaker", &|_| true, 0);
    } else {
        take("speaker", &|column| !is_prose(column) && repeats(column) && !is_copy(column), 1);
        take("text", &|_| true, 0);
        take("normalized_text", &|_| true, 0);
    }
    named
}
