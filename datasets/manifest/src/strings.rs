//! Builds string columns without overflowing their 32-bit offsets.

use std::fmt;

use arrow::array::{Array, StringArray, StringBuilder};
use arrow::error::ArrowError;

/// Appends the concatenation of `parts` as one value. Fails if the offsets would overflow.
pub(crate) fn append(column: &mut StringBuilder, parts: &[&str]) -> Result<(), ArrowError> {
    check_size(column.values_slice().len() + parts.iter().map(|part| part.len()).sum::<usize>())?;
    if let [leading @ .., last] = parts {
        // Writing to a builder cannot fail. The written text becomes a prefix of the next value.
        let _ = leading.iter().try_for_each(|part| fmt::Write::write_str(column, part));
        column.append_value(last);
    }
    Ok(())
}

/// Builds a part of a column. `add` must append one value for each row.
pub(crate) fn by_row(
    rows: usize,
    mut add: impl FnMut(usize, &mut StringBuilder) -> Result<(), ArrowError>,
) -> Result<StringArray, ArrowError> {
    let mut part = StringBuilder::with_capacity(rows, 0);
    (0..rows).try_for_each(|row| add(row, &mut part))?;
    Ok(part.finish())
}

/// The bytes of an array's own values, although it may be a slice of a larger one.
pub(crate) fn bytes_of(values: &StringArray) -> &[u8] {
    let offsets = values.value_offsets();
    &values.value_data()[offsets[0] as usize..offsets[values.len()] as usize]
}

/// Replaces empty strings with null.
pub(crate) fn empty_as_null(values: &StringArray) -> StringArray {
    if values.iter().any(|text| text == Some("")) {
        return values.iter().map(|text| text.filter(|text| !text.is_empty())).collect();
    }
    values.clone()
}

/// A column with the same value in every row.
pub(crate) fn repeated(value: &str, rows: usize) -> Result<StringArray, ArrowError> {
    check_size(value.len().saturating_mul(rows))?;
    Ok(StringArray::new_repeated(value, rows))
}

pub(crate) fn check_size(bytes: usize) -> Result<(), ArrowError> {
    let limit = "a column is past the limit of 2 GiB of text for a source that is read whole; divide it into several sources";
    i32::try_from(bytes).map(drop).map_err(|_| ArrowError::MemoryError(limit.to_owned()))
}
