//! Infers a column's type. A column stays text if converting it would lose information.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use itertools::Itertools;
use serde_json::{Map, Value};

use crate::error::Result;
use crate::parted::{Column, Texts};
use crate::strings::empty_as_null;

/// Transcript columns, which always stay text.
const TRANSCRIPTS: &[&str] =
    &["text", "sentence", "transcript", "transcription", "translation", "words", "wrd"];

/// Identifier columns, which stay text even if they look numeric.
const NAMES: &[&str] =
    &["id", "name", "speaker", "spk", "path", "file", "filename", "wav", "split"];

/// The spellings of a missing value in a numeric column.
const MISSING: &[&str] = &["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"];

/// Objects with more fields than this are probably maps, and stay JSON text.
const MAX_NESTED_FIELDS: usize = 100;
const MAX_NESTED_DEPTH: usize = 8;

/// A value's type according to the source's syntax.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Text,
    Number,
    Boolean,
    /// A JSON list or object.
    Nested,
    /// A cell of a delimited file, whose type must be inferred.
    Untyped,
    /// A cell of a semicolon-separated file, where a comma in a number is the decimal point.
    UntypedWithCommas,
}

/// A type, and what converts a part of a column to it unless some value does not fit.
type Conversion = (DataType, fn(&StringArray) -> Option<ArrayRef>);

const INTEGERS: Conversion = (DataType::Int64, integers);
const BOOLEANS: Conversion = (DataType::Boolean, booleans);
const FLOATS: Conversion = (DataType::Float64, |values| floats(values, |text| number(text, '.')));
const FLOATS_BUT_NO_CODES: Conversion = (DataType::Float64, |values| {
    floats(values, |text| number(text, '.').filter(|_| !looks_like_code(text)))
});
const FLOATS_WITH_COMMAS: Conversion =
    (DataType::Float64, |values| floats(values, |text| number(text, ',')));

pub(super) fn typed(name: &str, values: Texts, kind: Kind) -> Result<Column> {
    let typed = match kind {
        Kind::Text => None,
        _ if name.eq_ignore_ascii_case("id") => None,
        Kind::Number => first_that_fits(&values, [INTEGERS, FLOATS])?,
        Kind::Boolean => first_that_fits(&values, [BOOLEANS])?,
        Kind::Nested => nested(&values)?,
        Kind::Untyped | Kind::UntypedWithCommas => Some(infer(name, &values, kind)?),
    };
    Ok(typed.unwrap_or_else(|| values.into()))
}

fn first_that_fits(
    values: &Texts,
    conversions: impl IntoIterator<Item = Conversion>,
) -> Result<Option<Column>> {
    for (data_type, convert) in conversions {
        if let Some(converted) = values.store_if_all(|part| convert(&part))? {
            return Ok(Some(Column::new(data_type, converted)));
        }
    }
    Ok(None)
}

fn infer(name: &str, values: &Texts, kind: Kind) -> Result<Column> {
    let last_word = name.rsplit('_').next().unwrap_or(name);
    if TRANSCRIPTS.contains(&last_word) && !name.starts_with("num_") && !name.starts_with("n_") {
        return Ok(values.clone().into());
    }
    let text = values.map(|part| empty_as_null(&part));
    if NAMES.contains(&last_word) || !values.has(|text| !is_missing(text))? {
        return Ok(text.into());
    }
    if let Some(typed) = first_that_fits(values, [INTEGERS, FLOATS_BUT_NO_CODES, BOOLEANS])? {
        return Ok(typed);
    }
    // In a comma- or tab-separated file, the comma of 1,234 may be a thousands separator.
    let is_fraction = |text: &str| {
        text.starts_with("0,") || text.split_once(',').is_some_and(|(_, digits)| digits.len() != 3)
    };
    Ok(match first_that_fits(values, [FLOATS_WITH_COMMAS])? {
        Some(numbers) if kind == Kind::UntypedWithCommas || values.has(is_fraction)? => numbers,
        _ => text.into(),
    })
}

pub(super) fn is_missing(text: &str) -> bool {
    text.len() <= 4 && MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(text))
}

/// Programs write an exponent with a sign or a decimal point, so `1e5` is probably part of a hash.
fn looks_like_code(text: &str) -> bool {
    text.contains(['e', 'E']) && !text.contains(['.', '+', '-'])
}

/// Parses a number, unless that would lose information, as for `007`, `+49` or twenty digits.
fn number(text: &str, point: char) -> Option<f64> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let is_long = digits.len() > 15 && digits.iter().all(u8::is_ascii_digit);
    if is_long || matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+', ..]) {
        return None;
    }
    match point {
        '.' => text.parse().ok(),
        _ if text.contains('.') => None,
        _ => text.replacen(point, ".", 1).parse().ok(),
    }
}

/// Parses every value, or returns `None` if any fails.
fn parse_all<T, A: FromIterator<Option<T>> + Array + 'static>(
    values: &StringArray,
    parse: impl Fn(&str) -> Option<T>,
) -> Option<ArrayRef> {
    let parsed = values.iter().map(|text| match text.filter(|text| !is_missing(text)) {
        Some(text) => parse(text).map(Some),
        None => Some(None),
    });
    // Collect into a `Vec` first: Arrow needs an exact length, which a fallible iterator lacks.
    Some(Arc::new(parsed.collect::<Option<Vec<_>>>()?.into_iter().collect::<A>()))
}

fn integers(values: &StringArray) -> Option<ArrayRef> {
    parse_all::<i64, Int64Array>(values, |text| {
        let padded = matches!(text.trim_start_matches('-').as_bytes(), [b'0', _, ..] | [b'+', ..]);
        text.parse().ok().filter(|_| !padded)
    })
}

fn floats(values: &StringArray, parse: impl Fn(&str) -> Option<f64>) -> Option<ArrayRef> {
    parse_all::<f64, Float64Array>(values, parse)
}

fn booleans(values: &StringArray) -> Option<ArrayRef> {
    parse_all::<bool, BooleanArray>(values, |text| {
        let is_true = text.eq_ignore_ascii_case("true");
        (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
    })
}

/// Parses JSON text as lists and structs, if all rows fit one schema.
fn nested(values: &Texts) -> Result<Option<Column>> {
    let width = |field: &FieldRef| leaves(field.data_type(), MAX_NESTED_DEPTH);
    // A map may have new keys in every row, and its schema would then be as large as the file.
    if values.parts().count() > 1
        && field_of([values.part(0)?]).and_then(|field| width(&field)) > Some(MAX_NESTED_FIELDS)
    {
        return Ok(None);
    }
    let field = values.iter().process_results(|parts| field_of(parts))?;
    let fits = |field: &FieldRef| width(field).is_some_and(|width| width <= MAX_NESTED_FIELDS);
    let Some(field) = field.filter(fits) else { return Ok(None) };
    let parsed = values.store_if_all(|part| parse_nested(&part, field.clone()))?;
    Ok(parsed.map(|parsed| Column::new(field.data_type().clone(), parsed)))
}

/// The type that all values fit.
fn field_of(parts: impl IntoIterator<Item = StringArray>) -> Option<FieldRef> {
    let as_record = |text: &str| match serde_json::from_str(text) {
        Ok(value) => Ok(Value::Object(Map::from_iter([(String::new(), value)]))),
        Err(error) => Err(ArrowError::JsonError(error.to_string())),
    };
    let records = parts.into_iter().flat_map(|part| {
        (0..part.len())
            .filter_map(move |row| Some(as_record(part.is_valid(row).then(|| part.value(row))?)))
    });
    infer_json_schema_from_iterator(records).ok()?.fields().first().cloned()
}

fn parse_nested(values: &StringArray, field: FieldRef) -> Option<ArrayRef> {
    let lines = values.iter().flat_map(|text| [text.unwrap_or("null"), "\n"]).collect::<String>();
    let batches = ReaderBuilder::new_with_field(field).build(lines.as_bytes()).ok()?;
    let batches: Vec<_> = batches.try_collect().ok()?;
    concat(&batches.iter().map(|batch| batch.column(0).as_ref()).collect_vec()).ok()
}

/// The number of leaf columns in a type; `None` if it is too deep or contains an empty struct.
fn leaves(data_type: &DataType, depth: usize) -> Option<usize> {
    match data_type {
        DataType::List(item) => leaves(item.data_type(), depth.checked_sub(1)?),
        DataType::Struct(fields) if fields.is_empty() => None,
        DataType::Struct(fields) => {
            fields.iter().map(|field| leaves(field.data_type(), depth.checked_sub(1)?)).sum()
        }
        _ => Some(1),
    }
}
