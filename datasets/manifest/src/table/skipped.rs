//! Leaves out the rows that NeMo's tools mark with `_skipme`.

use arrow::array::{Array, BooleanArray};
use arrow::compute::filter;

use super::Table;
use crate::ReadContext;
use crate::error::Result;
use crate::parted::{Column, Parted};

/// `_skipme` is `true`, 1 or a reason. A column of mixed types is text, so the text is parsed here.
fn is_mark(value: &str) -> bool {
    !(value.is_empty() || value.eq_ignore_ascii_case("false") || value.parse() == Ok(0.0))
}

pub(crate) fn leave_out_skipped(table: &mut Table, context: &mut ReadContext) -> Result<()> {
    let Some(marks) = table.text("_skipme")? else { return Ok(()) };
    let marked = marks.rows_where(|marks, row| marks.is_valid(row) && is_mark(marks.value(row)));
    let Some(first) = marked.first()? else { return Ok(()) };
    let kept = marks.store(|marks| {
        Ok(marks.iter().map(|mark| Some(!mark.is_some_and(is_mark))).collect::<BooleanArray>())
    })?;
    let parts = kept.rows_where(BooleanArray::value).as_parts()?;
    context.skipped.get_or_insert((table.location(first), 0)).1 += table.rows() - parts.rows();

    for column in table.columns.values_mut().chain([&mut table.origin.positions]) {
        let rows = column.zip(&kept).try_map(|(values, kept)| Ok(filter(&values, &kept)?));
        let values = Parted::new(&parts, move |index| rows.part(index));
        *column = Column::new(column.data_type().clone(), values);
    }
    table.parts = parts;
    Ok(())
}
