//! Tables as JSON, for the template and for `--json`.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;

/// A row as a JSON object.
pub type JsonRow = serde_json::Map<String, serde_json::Value>;

/// A table's rows as JSON objects.
pub fn json_rows(table: &RecordBatch) -> Result<Vec<JsonRow>, ArrowError> {
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(table)?;
    let lines = writer.into_inner();
    let rows = serde_json::Deserializer::from_slice(&lines).into_iter();
    rows.collect::<Result<_, _>>().map_err(|error| ArrowError::JsonError(error.to_string()))
}
