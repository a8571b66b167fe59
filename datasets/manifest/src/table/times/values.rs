//! Converts numbers and clock times to seconds.

use arrow::array::{Array, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, TimeUnit};

use crate::error::{Problem, Result, quoted};
use crate::table::Table;
use crate::table::typing::is_missing;

const ADVICE: &str = "write a plain number such as 1.5, or a clock time such as 0:01:02.5";

/// Parses a number of seconds, or a clock time: `1:02.5`, `0:01:02.5` or `00:01:02,500`.
pub(crate) fn parse_seconds(text: &str) -> Result<f64, Problem> {
    let seconds = text.parse().ok().or_else(|| parse_clock(text));
    seconds
        .filter(|seconds| seconds.is_finite())
        .ok_or_else(|| format!("{} is not a time; {ADVICE}", quoted(text)))
}

fn parse_clock(text: &str) -> Option<f64> {
    // This is how pandas writes a `Timedelta`.
    let text = text.strip_prefix("0 days ").unwrap_or(text);
    let (clock, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if !(2..=3).contains(&clock.split(':').count())
        || !clock.split(':').chain([fraction]).all(is_digits)
    {
        return None;
    }
    let mut whole = 0u64;
    for (index, part) in clock.split(':').enumerate() {
        let part = part.parse::<u32>().ok().filter(|&part| index == 0 || part < 60)?;
        whole = whole * 60 + u64::from(part);
    }
    // Parsing the decimal gives the same float as a time that was written in seconds.
    format!("{whole}.{fraction}").parse().ok()
}

/// What a column holds. Text counts as the first of these that any of its first values is, so that
/// a stray `#VALUE!` does not hide a column of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    /// Clock times, or a type that has its own unit.
    Clock,
    Numbers,
    /// Text that begins like a time and is none, such as `1m30s`.
    Malformed,
    /// Dates, words, lists and so on.
    Other,
    Empty,
}

/// How many values show what a text column holds.
const SAMPLE: usize = 100;

pub(super) fn content(table: &Table, name: &str) -> Content {
    let column = &table.columns[name];
    match column.data_type() {
        _ if column.logical_null_count() == column.len() => Content::Empty,
        DataType::Duration(_) | DataType::Time32(_) | DataType::Time64(_) => Content::Clock,
        DataType::Utf8 => {
            let texts = column.as_string::<i32>().iter().flatten().map(str::trim);
            let kinds =
                texts.filter(|text| !is_missing(text)).take(SAMPLE).map(|text| match text {
                    _ if text.parse::<f64>().is_ok() => Content::Numbers,
                    _ if parse_clock(text).is_some() => Content::Clock,
                    _ if text.starts_with(char::is_numeric) && !is_date(text) => Content::Malformed,
                    _ => Content::Other,
                });
            kinds.min().unwrap_or(Content::Empty)
        }
        other if other.is_numeric() => Content::Numbers,
        _ => Content::Other,
    }
}

fn is_date(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or(text);
    ['-', '/'].iter().any(|&separator| first_word.matches(separator).count() >= 2)
}

/// A column as finite numbers, with null for a missing one. Clock times become seconds.
pub(crate) fn seconds(table: &Table, name: &str) -> Result<Float64Array> {
    let column = &table.columns[name];
    let wrong = |row, value: &str| {
        let problem = format!(
            "`{name}` is {}; {ADVICE}, or add --column none={name} if it is no time",
            quoted(value)
        );
        table.invalid_row(row, problem)
    };
    let in_micros = |data_type| -> Result<Float64Array> {
        let micros =
            cast(&cast(&cast(column, &data_type)?, &DataType::Int64)?, &DataType::Float64)?;
        Ok(micros.as_primitive::<Float64Type>().unary(|micros| micros / 1e6))
    };
    let numbers: Float64Array = match column.data_type() {
        DataType::Utf8 => {
            let parse = |(row, text): (usize, Option<&str>)| {
                let text = text.map(str::trim).filter(|text| !is_missing(text));
                text.map(|text| parse_seconds(text).map_err(|_| wrong(row, text))).transpose()
            };
            let texts = column.as_string::<i32>().iter().enumerate();
            texts.map(parse).collect::<Result<Vec<_>>>()?.into()
        }
        DataType::Duration(_) => in_micros(DataType::Duration(TimeUnit::Microsecond))?,
        DataType::Time32(_) | DataType::Time64(_) => {
            in_micros(DataType::Time64(TimeUnit::Microsecond))?
        }
        other if other.is_numeric() || other.is_null() => {
            cast(column, &DataType::Float64)?.as_primitive().clone()
        }
        other => {
            return Err(table.invalid(format_args!(
                "`{name}` must hold seconds, not {other}; add --column none={name} if it is no time"
            )));
        }
    };
    if let Some(row) = numbers.iter().position(|number| number.is_some_and(f64::is_infinite)) {
        return Err(wrong(row, &numbers.value(row).to_string()));
    }
    if numbers.values().iter().any(|number| number.is_nan()) {
        return Ok(numbers.unary_opt(|number| (!number.is_nan()).then_some(number)));
    }
    Ok(numbers)
}

/// For each row, whether its value is a clock time, to which the column's unit does not apply.
pub(super) fn clock_rows(table: &Table, name: &str) -> Vec<bool> {
    match table.columns[name].as_string_opt::<i32>() {
        Some(texts) => texts.iter().map(|text| text.is_some_and(|it| it.contains(':'))).collect(),
        None => vec![content(table, name) == Content::Clock; table.rows],
    }
}

/// The starts and the ends in a column of pairs such as `[1.0, 3.0]`, if it is such a column.
pub(super) fn pairs(table: &Table, name: &str) -> Option<[Float64Array; 2]> {
    let lists = table.columns[name].as_list_opt::<i32>()?;
    let numbers = Some(lists.values()).filter(|values| values.data_type().is_numeric())?;
    let numbers = cast(numbers, &DataType::Float64).ok()?;
    let numbers = numbers.as_primitive::<Float64Type>();
    let item = |row: usize, index: usize| {
        let index = lists.value_offsets()[row] as usize + index;
        (lists.is_valid(row) && numbers.is_valid(index)).then(|| numbers.value(index))
    };
    let rows = || 0..lists.len();
    rows()
        .all(|row| lists.is_null(row) || lists.value_length(row) == 2)
        .then(|| [0, 1].map(|index| rows().map(|row| item(row, index)).collect()))
}

/// End minus start, rounded to nanoseconds to remove floating-point error.
pub(crate) fn between(start: f64, end: f64) -> f64 {
    ((end - start) * 1e9).round() / 1e9
}
