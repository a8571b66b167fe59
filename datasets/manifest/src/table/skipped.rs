//! Leaves out the rows that NeMo's tools mark with `_skipme`.

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::filter;

use super::{Positions, Table};
use crate::ReadContext;
use crate::error::Result;

/// `_skipme` is `true`, 1 or a reason. A column of mixed types is text, so the text is parsed here.
fn is_mark(value: &str) -> bool {
    !(value.is_empty() || value.eq_ignore_ascii_case("false") || value.parse() == Ok(0.0))
}

pub(crate) fn leave_out_skipped(table: &mut Table, context: &mut ReadContext) -> Result<()> {
    let Some(marks) = table.text("_skipme")? else { return Ok(()) };
    let kept: Vec<bool> = marks.iter().map(|mark| !mark.is_some_and(is_mark)).collect();
    let Some(first) = kept.iter().position(|is_kept| !is_kept) else { return Ok(()) };
    let (location, mask) = (table.location(first), BooleanArray::from(kept.clone()));
    context.skipped.get_or_insert((location, 0)).1 += mask.false_count();

    for column in table.columns.values_mut() {
        *column = filter(column, &mask)?;
    }
    table.rows = mask.true_count();
    let rows = (0..kept.len()).filter(|&row| kept[row]);
    table.origin.positions = match &table.origin.positions {
        Positions::Rows => Positions::SomeRows(rows.collect()),
        Positions::SomeRows(all) => Positions::SomeRows(rows.map(|row| all[row]).collect()),
        Positions::Lines(lines) => Positions::Lines(rows.map(|row| lines[row]).collect()),
        Positions::Files(files) => Positions::Files(filter(files, &mask)?.as_string().clone()),
    };
    Ok(())
}
