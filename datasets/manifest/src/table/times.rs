//! Detects a table's time columns, and converts them to seconds.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, TimeUnit};

use super::typing::is_missing;
use super::{Table, references};
use crate::ReadContext;
use crate::error::{Problem, Result, quoted};

pub(super) const STARTS: &[&str] = &["start", "onset", "offset"];
pub(super) const ENDS: &[&str] = &["end", "stop"];

/// How far a stated duration may differ from end minus start, since all three are rounded.
const DURATION_TOLERANCE: f64 = 0.02;

/// Sets the columns `start` and `duration`, and applies them to the reference columns in `cut`.
///
/// A duration without a start is only metadata and does not trim the audio, except in NeMo.
pub(crate) fn apply_times(
    table: &mut Table,
    cut: &[String],
    context: &mut ReadContext,
) -> Result<()> {
    let first = |names: &[&'static str]| names.iter().copied().find(|name| table.has(name));
    let start_name = first(STARTS);
    // In event detection lists, `onset` is paired with an `offset` that means the end time.
    let end_name =
        first(if start_name == Some("onset") { &["offset", "end", "stop"] } else { ENDS });
    let column = |name: Option<&str>| name.map(|name| seconds(table, name)).transpose();
    let (start, mut duration) = (column(start_name)?, column(first(&["duration"]))?);
    let end = column(end_name.filter(|_| start.is_some()))?;
    let is_nemo = table.has("audio_filepath") || table.has("audio_filename");
    if is_nemo {
        duration =
            duration.map(|stated| stated.unary_opt(|seconds| (seconds != 0.0).then_some(seconds)));
    }
    if let Some((start, end)) = start.as_ref().zip(end) {
        duration = Some(lengths(table, start, &end, duration.as_ref(), context));
    }
    if let Some(row) = start.as_ref().filter(|_| !is_nemo).and_then(first_null) {
        context.warn(
            table.location(row),
            "it has no start though other rows do, so it is its whole file",
        );
    }
    let length = match (&start, &duration) {
        (_, Some(duration)) if is_nemo => Some(duration.clone()),
        (Some(start), Some(duration)) => {
            Some(start.iter().zip(duration).map(|(start, length)| start.and(length)).collect())
        }
        _ => None,
    };
    for name in cut {
        for (field, values) in [("start", &start), ("duration", &length)] {
            if let Some(values) = values {
                table.set(
                    name,
                    references::with(&table.columns[name], field, Arc::new(values.clone()))?,
                );
            }
        }
    }
    for (name, values) in [("start", start), ("duration", duration)] {
        values.into_iter().for_each(|values| table.set(name, Arc::new(values)));
    }
    Ok(())
}

/// The first null of a column that also has values.
fn first_null(column: &Float64Array) -> Option<usize> {
    column.iter().position(|value| value.is_none()).filter(|_| column.null_count() < column.len())
}

/// End minus start for each row, or the stated duration if the row lacks either.
fn lengths(
    table: &Table,
    start: &Float64Array,
    end: &Float64Array,
    stated: Option<&Float64Array>,
    context: &mut ReadContext,
) -> Float64Array {
    let mut first_mismatch = None;
    let length = |(row, (start, end)): (usize, (Option<f64>, Option<f64>))| {
        let stated = stated.filter(|stated| stated.is_valid(row)).map(|stated| stated.value(row));
        let length = start.zip(end).map(|(start, end)| between(start, end));
        if length
            .zip(stated)
            .is_some_and(|(length, stated)| (length - stated).abs() > DURATION_TOLERANCE)
        {
            first_mismatch.get_or_insert(row);
        }
        length.or(stated)
    };
    let lengths = start.iter().zip(end).enumerate().map(length).collect();
    if let Some(row) = first_mismatch {
        context.warn(
            table.origin.location(row),
            "`duration` is not the time from start to end, which is used instead",
        );
    }
    lengths
}

/// End minus start, rounded to nanoseconds to remove floating-point error.
pub(crate) fn between(start: f64, end: f64) -> f64 {
    ((end - start) * 1e9).round() / 1e9
}

/// Converts the columns `start` and `duration` to seconds as `Float64`.
pub(crate) fn times_to_seconds(table: &mut Table) -> Result<()> {
    for name in ["start", "duration"] {
        if table.has(name) {
            table.set(name, Arc::new(seconds(table, name)?));
        }
    }
    Ok(())
}

/// A column as finite numbers, with null for a missing one.
pub(crate) fn seconds(table: &Table, name: &str) -> Result<Float64Array> {
    let column = &table.columns[name];
    let wrong = |row, value: &str| {
        table.invalid_row(
            row,
            format_args!(
                "`{name}` is {}; write seconds as a plain number, such as 1.5",
                quoted(value)
            ),
        )
    };
    let numbers: Float64Array = match column.data_type() {
        DataType::Utf8 => {
            let parse = |(row, text): (usize, Option<&str>)| {
                let text = text.map(str::trim).filter(|text| !is_missing(text));
                text.map(|text| text.parse::<f64>().map_err(|_| wrong(row, text))).transpose()
            };
            column
                .as_string::<i32>()
                .iter()
                .enumerate()
                .map(parse)
                .collect::<Result<Vec<_>>>()?
                .into()
        }
        DataType::Duration(_) => {
            let micros =
                cast(&cast(column, &DataType::Duration(TimeUnit::Microsecond))?, &DataType::Int64)?;
            cast(&micros, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .unary(|micros| micros / 1e6)
        }
        other if other.is_numeric() || other.is_null() => {
            cast(column, &DataType::Float64)?.as_primitive().clone()
        }
        other => return Err(table.invalid(format_args!("`{name}` must hold seconds, not {other}"))),
    };
    if let Some(row) = numbers.iter().position(|number| number.is_some_and(f64::is_infinite)) {
        return Err(wrong(row, &numbers.value(row).to_string()));
    }
    if numbers.values().iter().any(|number| number.is_nan()) {
        return Ok(numbers.unary_opt(|number| (!number.is_nan()).then_some(number)));
    }
    Ok(numbers)
}

/// Parses one time in seconds.
pub(crate) fn parse_seconds(text: &str) -> Result<f64, Problem> {
    let seconds = text.parse().ok().filter(|seconds: &f64| seconds.is_finite());
    seconds.ok_or_else(|| {
        format!("{} is not a time; write seconds as a plain number, such as 1.5", quoted(text))
    })
}
