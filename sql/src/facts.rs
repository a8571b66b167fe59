//! The table `facts`, which describes any dataset or source with the same column names.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::col;
use datafusion::prelude::DataFrame;
use wavefeed_tensor::{AudioRef, TENSOR};
use wavefeed_udfs::Context;

use crate::calls::{parse_expr, quoted};
use crate::content;
use crate::error::Result;

/// The candidate columns for each column of `facts`, in order of preference.
const SPLIT: &[&str] = &["split"];
const SPEAKER: &[&str] = &["speaker", "speaker_id", "spk_id", "client_id"];
const LABEL: &[&str] = &["label_name", "label"];
const TEXT: &[&str] = &["text", "transcript", "transcription", "sentence"];

/// Which rows to describe, and how to group them.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// An SQL expression for a row's group, which becomes its `key`.
    pub by: Option<String>,
    /// An SQL condition that selects the rows.
    pub filter: Option<String>,
}

/// How `content` decides that two files are the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Files {
    ByName,
    ByBytes,
}

/// The query that defines `facts`. `audio` is the column of waveforms or references, if any.
pub(crate) fn query(
    table: &str,
    schema: &Schema,
    audio: Option<String>,
    scope: &Scope,
) -> Result<String> {
    let key = parse_expr(scope.by.as_deref().unwrap_or("CAST(NULL AS VARCHAR)"), "--by")?;
    let filter = parse_expr(scope.filter.as_deref().unwrap_or("true"), "--where")?;
    let or_null = |sql: Option<String>| sql.unwrap_or_else(|| "NULL".into());
    let [split, speaker, label, text] =
        [SPLIT, SPEAKER, LABEL, TEXT].map(|names| or_null(plain_column(schema, names)));
    let measured = or_null(first(schema, is_tensor).or_else(|| first(schema, is_reference)));
    let (seconds, audio) = (or_null(seconds(schema)), or_null(audio));
    Ok(format!(
        "SELECT CAST(id AS VARCHAR) AS id, {key} AS key, CAST({seconds} AS DOUBLE) AS seconds,
                    CAST({split} AS VARCHAR) AS split, CAST({speaker} AS VARCHAR) AS speaker,
                    CAST({label} AS VARCHAR) AS label, CAST({text} AS VARCHAR) AS text,
                    sample_rate({measured}) AS rate, channels({measured}) AS channels,
                    {measured} AS content, {audio} AS sound
             FROM {table} WHERE {filter}"
    ))
}

/// Replaces the column `content` of [`query`] with its hash.
pub(crate) fn with_content(
    frame: DataFrame,
    files: Files,
    context: &Arc<Context>,
) -> Result<DataFrame> {
    let hashed = frame.schema().field_with_unqualified_name("content")?.data_type().clone();
    let hash = match files == Files::ByBytes && AudioRef::is_type(&hashed) {
        true => content::by_bytes(col("content"), hashed, Arc::clone(context)),
        false => content::without_reading(col("content"), hashed),
    };
    Ok(frame.with_column("content", hash)?)
}

pub(crate) fn is_tensor(field: &Field) -> bool {
    *field.data_type() == TENSOR
}

pub(crate) fn is_reference(field: &Field) -> bool {
    AudioRef::is_type(field.data_type())
}

pub(crate) fn first(schema: &Schema, test: fn(&Field) -> bool) -> Option<String> {
    schema.fields().iter().find(|field| test(field)).map(|field| quoted(field.name()).to_string())
}

fn plain_column(schema: &Schema, names: &[&str]) -> Option<String> {
    let mut fields = names.iter().filter_map(|name| schema.field_with_name(name).ok());
    let plain = fields.find(|field| !is_tensor(field) && !field.data_type().is_nested())?;
    Some(quoted(plain.name()).to_string())
}

/// SQL for a row's seconds: from its first tensor that has a time axis, else `duration`, else its first reference.
pub(crate) fn seconds(schema: &Schema) -> Option<String> {
    let measure = |column| format!("seconds({column})");
    // One NaN or infinity would spoil every sum.
    let stated = |_| "CASE WHEN abs(CAST(duration AS DOUBLE)) < 1e12 THEN duration END".to_owned();
    let tensors = schema.fields().iter().filter(|field| is_tensor(field));
    let mut ways: Vec<_> = tensors.map(|field| measure(quoted(field.name()).to_string())).collect();
    ways.extend(plain_column(schema, &["duration"]).map(stated));
    match ways.is_empty() {
        true => first(schema, is_reference).map(measure),
        false => Some(format!("coalesce({})", ways.join(", "))),
    }
}
