//! Infers a column's type. A column stays text if converting it would lose information.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use itertools::Itertools;
use serde_json::{Map, Value};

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

pub(super) fn typed(name: &str, values: StringArray, kind: Kind) -> ArrayRef {
    let typed = match kind {
        Kind::Text => None,
        _ if name.eq_ignore_ascii_case("id") => None,
        Kind::Number => integers(&values).or_else(|| floats(&values, |text| number(text, '.'))),
        Kind::Boolean => booleans(&values),
        Kind::Nested => nested(&values),
        Kind::Untyped | Kind::UntypedWithCommas => Some(infer(name, &values, kind)),
    };
    typed.unwrap_or_else(|| Arc::new(values))
}

fn infer(name: &str, values: &StringArray, kind: Kind) -> ArrayRef {
    let last_word = name.rsplit('_').next().unwrap_or(name);
    if TRANSCRIPTS.contains(&last_word) && !name.starts_with("num_") && !name.starts_with("n_") {
        return Arc::new(values.clone());
    }
    let has_values = values.iter().flatten().any(|text| !is_missing(text));
    // In a comma- or tab-separated file, the comma of 1,234 may be a thousands separator.
    let is_fraction = |text: &str| {
        text.starts_with("0,") || text.split_once(',').is_some_and(|(_, digits)| digits.len() != 3)
    };
    let typed = (has_values && !NAMES.contains(&last_word)).then(|| {
        integers(values)
            .or_else(|| floats(values, |text| number(text, '.').filter(|_| !looks_like_code(text))))
            .or_else(|| {
                let commas =
                    kind == Kind::UntypedWithCommas || values.iter().flatten().any(is_fraction);
                commas.then(|| floats(values, |text| number(text, ',')))?
            })
            .or_else(|| booleans(values))
    });
    typed.flatten().unwrap_or_else(|| Arc::new(empty_as_null(values)))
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
fn nested(values: &StringArray) -> Option<ArrayRef> {
    let as_record = |text| match serde_json::from_str(text) {
        Ok(value) => Ok(Value::Object(Map::from_iter([(String::new(), value)]))),
        Err(error) => Err(ArrowError::JsonError(error.to_string())),
    };
    let schema = infer_json_schema_from_iterator(values.iter().flatten().map(as_record)).ok()?;
    let field = schema.fields().first()?.clone();
    if leaves(field.data_type(), MAX_NESTED_DEPTH)? > MAX_NESTED_FIELDS {
        return None;
    }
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
