//! Writes a query's rows for people and for programs.

use std::borrow::Cow;
use std::io::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use arrow::error::ArrowError;
use arrow::json::writer::{JsonArray, JsonFormat, LineDelimited};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;
use wavefeed_sql::printable;
use wavefeed_tensor::AudioColumn;

/// The table format is laid out in memory before it is printed, so its rows are capped.
const MAX_TABLE_ROWS: usize = 10_000;

const MAX_LIST_CHARS: usize = 200;

/// The Parquet writer buffers a row group in memory, by default up to a million rows.
const MAX_ROW_GROUP_BYTES: usize = 32 << 20;

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OutputFormat {
    /// Aligned columns, with numbers rounded and control characters escaped.
    Table,
    /// One object per line, with exact values.
    Jsonl,
    /// One object: `{"rows": […]}`.
    Json,
    /// For spreadsheets: text that would run as a formula gets a leading apostrophe.
    Csv,
    /// Exact values, with their types.
    Parquet,
}

impl FromStr for OutputFormat {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "table" => Ok(Self::Table),
            "jsonl" => Ok(Self::Jsonl),
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "parquet" => Ok(Self::Parquet),
            _ => Err("use table, jsonl, json, csv or parquet"),
        }
    }
}

/// Writes batches as they come.
pub(crate) fn write_rows(
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    format: OutputFormat,
    out: impl Write + Send,
) -> Result<()> {
    write_as(schema, batches, format, out).map_err(|error| match error.downcast_ref() {
        Some(ArrowError::IoError(_, cause)) => anyhow!("cannot write the result: {cause}"),
        _ if error.is::<io::Error>() || error.is::<ParquetError>() => {
            anyhow!("cannot write the result: {error}")
        }
        _ => error,
    })
}

fn write_as(
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    format: OutputFormat,
    mut out: impl Write + Send,
) -> Result<()> {
    let with_header =
        |batches| std::iter::once(Ok(RecordBatch::new_empty(Arc::clone(schema)))).chain(batches);
    match format {
        OutputFormat::Table => write_table(with_header(batches), &mut out)?,
        OutputFormat::Jsonl => write_json::<LineDelimited>(batches, &mut out)?,
        OutputFormat::Json => {
            out.write_all(b"{\"rows\":")?;
            write_json::<JsonArray>(batches, &mut out)?;
            out.write_all(b"}\n")?;
        }
        OutputFormat::Csv => {
            for (index, batch) in with_header(batches).enumerate() {
                let mut bytes = Vec::new();
                let cells = map_columns(&batch?, escape_formula, csv_column)?;
                arrow::csv::WriterBuilder::new()
                    .with_header(index == 0)
                    .build(&mut bytes)
                    .write(&cells)?;
                out.write_all(&bytes)?;
            }
        }
        OutputFormat::Parquet => {
            let mut writer = ArrowWriter::try_new(&mut out, Arc::clone(schema), None)?;
            for batch in batches {
                writer.write(&batch?)?;
                if writer.memory_size() > MAX_ROW_GROUP_BYTES {
                    writer.flush()?;
                }
            }
            writer.close()?;
        }
    }
    Ok(out.flush()?)
}

fn write_json<F: JsonFormat>(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let mut writer = arrow::json::WriterBuilder::new().with_explicit_nulls(true).build::<_, F>(out);
    for batch in batches {
        writer.write(&batch?)?;
    }
    Ok(writer.finish()?)
}

fn write_table(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let (mut shown, mut rows) = (Vec::new(), 0);
    for batch in batches {
        let batch = batch?;
        let fitting = batch.slice(0, batch.num_rows().min(MAX_TABLE_ROWS - rows));
        shown.push(map_columns(&fitting, printable, table_column)?);
        rows += batch.num_rows();
        if rows > MAX_TABLE_ROWS {
            break;
        }
    }
    writeln!(out, "{}", pretty_format_batches(&shown)?)?;
    if rows > MAX_TABLE_ROWS {
        writeln!(
            out,
            "These are the first {MAX_TABLE_ROWS} rows; --format jsonl or csv gives all."
        )?;
    }
    Ok(())
}

fn map_columns(
    batch: &RecordBatch,
    name: fn(&str) -> Cow<'_, str>,
    cells: fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns: Vec<_> = columns
        .map(|(field, column)| Ok((name(field.name()), cells(column)?, true)))
        .collect::<Result<_>>()?;
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn table_column(column: &ArrayRef) -> Result<ArrayRef> {
    if column.data_type().is_floating() {
        let numbers = cast(column, &DataType::Float64)?;
        return Ok(Arc::new(
            numbers
                .as_primitive::<Float64Type>()
                .iter()
                .map(|number| number.map(rounded))
                .collect::<StringArray>(),
        ));
    }
    let is_nested = column.data_type().is_nested();
    map_text(column, |text| match text.char_indices().nth(MAX_LIST_CHARS) {
        Some((end, _)) if is_nested => format!("{}…", printable(&text[..end])),
        _ => text.split('\n').map(printable).collect::<Vec<_>>().join("\n"),
    })
}

/// Rounds to six significant digits, but keeps every digit before the decimal point.
fn rounded(number: f64) -> String {
    let decimals = (5.0 - number.abs().log10().floor()).clamp(1.0, 17.0) as usize;
    format!("{number:.decimals$}")
        .parse::<f64>()
        .map_or_else(|_| number.to_string(), |short| format!("{short:?}"))
}

fn csv_column(column: &ArrayRef) -> Result<ArrayRef> {
    if column.data_type().is_numeric() {
        Ok(Arc::clone(column))
    } else {
        map_text(column, |text| escape_formula(text).into_owned())
    }
}

fn escape_formula(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// Formats any column as text, and applies `change` to each value.
fn map_text(column: &ArrayRef, change: impl Fn(&str) -> String) -> Result<ArrayRef> {
    let (formatter, nulls) =
        (ArrayFormatter::try_new(column, &FormatOptions::default())?, column.logical_nulls());
    let references = AudioColumn::new(column);
    let text = |row| match references.and_then(|references| references.get(row)) {
        Some(audio) => audio.describe(),
        None => formatter.value(row).to_string(),
    };
    let cell =
        |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| change(&text(row)));
    Ok(Arc::new((0..column.len()).map(cell).collect::<StringArray>()))
}
