//! Columns of text, whose offsets must not overflow.

use std::fmt;

use arrow::array::{Array, StringArray, StringBuilder};
use arrow::error::ArrowError;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

const ROWS_IN_A_PART: usize = 1 << 14;

/// Adds one value made of `parts`; an error where Arrow would overflow its offsets.
pub(crate) fn append(column: &mut StringBuilder, parts: &[&str]) -> Result<(), ArrowError> {
    check_size(column.values_slice().len() + parts.iter().map(|part| part.len()).sum::<usize>())?;
    if let [leading @ .., last] = parts {
        // Writing to a builder cannot fail, and joins what is written to the next value.
        let _ = leading.iter().try_for_each(|part| fmt::Write::write_str(column, part));
        column.append_value(last);
    }
    Ok(())
}

/// A column to which `add` gives one value for each row, on all cores.
pub(crate) fn by_row(
    rows: usize,
    add: impl Fn(usize, &mut StringBuilder) -> Result<(), ArrowError> + Sync,
) -> Result<StringArray, ArrowError> {
    let part = |first: usize| -> Result<StringArray, ArrowError> {
        let mut part = StringBuilder::new();
        (first..rows.min(first + ROWS_IN_A_PART)).try_for_each(|row| add(row, &mut part))?;
        Ok(part.finish())
    };
    let firsts = (0..rows).into_par_iter().step_by(ROWS_IN_A_PART);
    let parts = firsts.map(part).collect::<Result<Vec<StringArray>, ArrowError>>()?;
    let bytes: usize = parts.iter().map(|part| part.value_data().len()).sum();
    check_size(bytes)?;
    let mut column = StringBuilder::with_capacity(rows, bytes);
    parts.into_iter().try_for_each(|part| column.append_array(&part))?;
    Ok(column.finish())
}

/// The same values, with null for an empty one.
pub(crate) fn empty_as_null(values: &StringArray) -> StringArray {
    if values.iter().any(|text| text == Some("")) {
        return values.iter().map(|text| text.filter(|text| !text.is_empty())).collect();
    }
    values.clone()
}

/// Whether two ids may be equal. Sorting their hashes takes all cores, and a quarter of the memory
/// that a set of them does.
pub fn may_repeat(ids: &StringArray) -> bool {
    let mut hashes: Vec<u64> =
        (0..ids.len()).into_par_iter().map(|row| xxh3_64(ids.value(row).as_bytes())).collect();
    hashes.par_sort_unstable();
    hashes.windows(2).any(|pair| pair[0] == pair[1])
}

/// A column with one value in every row.
pub(crate) fn repeated(value: &str, rows: usize) -> Result<StringArray, ArrowError> {
    check_size(value.len().saturating_mul(rows))?;
    Ok(StringArray::new_repeated(value, rows))
}

pub(crate) fn check_size(bytes: usize) -> Result<(), ArrowError> {
    let limit = "a column is past the limit of 2 GiB of text; build the corpus in parts";
    i32::try_from(bytes).map(drop).map_err(|_| ArrowError::MemoryError(limit.to_owned()))
}
