//! Turns the tensors in a query's rows into what `--save-audio` and Parquet need: paths or values.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::util::display::array_value_to_string;
use wavefeed_sql::{LoadedTensor, Rows};
use wavefeed_tensor::{Packs, TENSOR, tensors};

use super::{AudioFolder, tensor_values};

/// Converts the waveforms and features in a query's rows for output.
pub(crate) struct Tensors {
    /// If set, each waveform is saved here under its row's `id` or number, and becomes its path.
    pub(crate) folder: Option<AudioFolder>,
    /// Whether the format holds data, so that a summary such as `features 312×80 f16, 3.1 s` will
    /// not do.
    pub(crate) needs_values: bool,
    pub(crate) rows_done: usize,
}

impl Tensors {
    fn gives_values(&self) -> bool {
        self.needs_values && self.folder.is_none()
    }

    pub(crate) fn schema(&self, rows: &Rows) -> SchemaRef {
        match self.gives_values() {
            true => rows.schema_with(&DataType::Struct(tensor_values::fields())),
            false => Arc::clone(rows.schema()),
        }
    }

    /// Converts the first rows of `rest`, as many as fit in memory, and leaves the others there.
    pub(crate) fn convert(
        &mut self,
        rest: &mut RecordBatch,
        schema: &SchemaRef,
        packs: &Packs,
    ) -> Result<RecordBatch> {
        let rows =
            if self.gives_values() { tensor_values::rows_at_once(rest) } else { rest.num_rows() };
        let batch = rest.slice(0, rows);
        *rest = rest.slice(rows, rest.num_rows() - rows);
        let mut columns = batch.columns().to_vec();
        for (position, column) in columns.iter_mut().enumerate() {
            if *column.data_type() == TENSOR {
                *column = match self.gives_values() {
                    true => tensor_values::read(column, packs)?,
                    false => self.describe(&batch, position, packs)?,
                };
            }
        }
        self.rows_done += rows;
        let count = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &count)?)
    }

    /// The summary of each tensor in a column, or the path that it was saved under.
    fn describe(
        &mut self,
        batch: &RecordBatch,
        position: usize,
        packs: &Packs,
    ) -> Result<ArrayRef> {
        let has_several = batch.columns().iter().filter(|c| *c.data_type() == TENSOR).count() > 1;
        let column = has_several.then(|| batch.schema_ref().field(position).name().as_str());
        let mut texts = Vec::new();
        for (row, tensor) in tensors(batch.column(position)).enumerate() {
            texts.push(match (tensor, &mut self.folder) {
                (Some(wave), Some(folder)) if wave.format().is_waveform() => {
                    let id = match batch.column_by_name("id") {
                        Some(ids) => array_value_to_string(ids, row)?,
                        None => (self.rows_done + row + 1).to_string(),
                    };
                    let wave = LoadedTensor::read(&wave, packs)?;
                    Some(folder.save(&id, column, &wave)?.display().to_string())
                }
                (Some(_), _) if self.needs_values => {
                    bail!(
                        "--save-audio saves only waveforms; to write features as Parquet beside their paths, call to_list on them",
                    );
                }
                (tensor, _) => tensor.map(|tensor| tensor.format().to_string()),
            });
        }
        Ok(Arc::new(StringArray::from(texts)))
    }
}
