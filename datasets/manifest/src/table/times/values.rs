//! Converts numbers and clock times to seconds.

use arrow::array::{Array, AsArray, Float64Array, ListArray, UInt64Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;

use crate::error::{Problem, Result, quoted};
use crate::parted::{Column, Numbers, Parted};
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

pub(super) fn content(column: &Column) -> Result<Content> {
    if let Some(texts) = column.texts() {
        let kinds = texts.iter().map_ok(|part| {
            let texts = part.iter().flatten().map(str::trim).filter(|text| !is_missing(text));
            texts.take(SAMPLE).map(content_of_text).collect_vec()
        });
        let least = kinds.flatten_ok().process_results(|kinds| kinds.take(SAMPLE).min())?;
        return Ok(least.unwrap_or(Content::Empty));
    }
    Ok(match column.data_type() {
        _ if !column.has_values()? => Content::Empty,
        DataType::Duration(_) | DataType::Time32(_) | DataType::Time64(_) => Content::Clock,
        other if other.is_numeric() => Content::Numbers,
        _ => Content::Other,
    })
}

fn content_of_text(text: &str) -> Content {
    match text {
        _ if text.parse::<f64>().is_ok() => Content::Numbers,
        _ if parse_clock(text).is_some() => Content::Clock,
        _ if text.starts_with(char::is_numeric) && !is_date(text) => Content::Malformed,
        _ => Content::Other,
    }
}

fn is_date(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or(text);
    ['-', '/'].iter().any(|&separator| first_word.matches(separator).count() >= 2)
}

/// A column as finite numbers, with null for a missing one. Clock times become seconds.
pub(crate) fn seconds(table: &Table, name: &str) -> Result<Numbers> {
    let column = &table.columns[name];
    let wrong = |row, value: &str| {
        let problem = format!(
            "`{name}` is {}; {ADVICE}, or add --column none={name} if it is no time",
            quoted(value)
        );
        table.invalid_row(row, problem)
    };
    let in_micros = |data_type| {
        let micros = column.cast(data_type).cast(DataType::Int64).to_numbers();
        micros.map(|micros| micros.unary(|micros| micros / 1e6))
    };
    let numbers: Numbers = match column.data_type() {
        DataType::Utf8 => column.with_first_rows().store(|(first, texts)| {
            let parse = |(row, text): (usize, Option<&str>)| {
                let text = text.map(str::trim).filter(|text| !is_missing(text));
                text.map(|text| parse_seconds(text).map_err(|_| wrong(row, text))).transpose()
            };
            let texts = (first..).zip(texts.as_string::<i32>());
            Ok(texts.map(parse).collect::<Result<Vec<_>>>()?.into())
        })?,
        DataType::Duration(_) => in_micros(DataType::Duration(TimeUnit::Microsecond)),
        DataType::Time32(_) | DataType::Time64(_) => {
            in_micros(DataType::Time64(TimeUnit::Microsecond))
        }
        other if other.is_numeric() || other.is_null() => column.to_numbers(),
        other => {
            return Err(table.invalid(format_args!(
                "`{name}` must hold seconds, not {other}; add --column none={name} if it is no time"
            )));
        }
    };
    if let Some(row) = numbers.position(f64::is_infinite)? {
        return Err(wrong(row, &numbers.value(row)?.to_string()));
    }
    Ok(numbers.map(|numbers| match numbers.values().iter().any(|number| number.is_nan()) {
        true => numbers.unary_opt(|number| (!number.is_nan()).then_some(number)),
        false => numbers,
    }))
}

/// For each row, whether its value is a clock time, to which the column's unit does not apply.
pub(super) fn clock_rows(column: &Column, content: Content) -> Parted<Vec<bool>> {
    match column.texts() {
        Some(texts) => texts
            .map(|part| part.iter().map(|text| text.is_some_and(|it| it.contains(':'))).collect()),
        None => {
            column.parts().ranges().map(move |rows| vec![content == Content::Clock; rows.len()])
        }
    }
}

/// The starts and the ends in a column of pairs such as `[1.0, 3.0]`, if it is such a column.
pub(super) fn pairs(column: &Column) -> Result<Option<[Numbers; 2]>> {
    if !matches!(column.data_type(), DataType::List(item) if item.data_type().is_numeric()) {
        return Ok(None);
    }
    let lists = column.map(|lists| lists.as_list::<i32>().clone());
    let others = lists.rows_where(|lists, row| lists.is_valid(row) && lists.value_length(row) != 2);
    let bounds = [0, 1].map(|index| lists.try_map(move |lists| items(&lists, index)));
    Ok(others.first()?.is_none().then_some(bounds))
}

/// The number at this index of each list.
fn items(lists: &ListArray, index: u64) -> Result<Float64Array> {
    let position = |row| lists.is_valid(row).then(|| lists.value_offsets()[row] as u64 + index);
    let items =
        take(lists.values(), &(0..lists.len()).map(position).collect::<UInt64Array>(), None)?;
    Ok(cast(&items, &DataType::Float64)?.as_primitive().clone())
}

/// End minus start, rounded to nanoseconds to remove floating-point error.
pub(crate) fn between(start: f64, end: f64) -> f64 {
    ((end - start) * 1e9).round() / 1e9
}
