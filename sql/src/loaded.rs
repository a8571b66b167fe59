//! A waveform or features with its values in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::util::display::array_value_to_string;
use wavefeed_dsp::Signal;
use wavefeed_tensor::{AudioRef, Fault, Format, Packs, TENSOR, Tensor, tensors};
use wavefeed_udfs::TensorValue;

use crate::Session;
use crate::error::{Result, SqlError};

/// A waveform or features, decoded to `f32`.
#[derive(Clone, Debug)]
pub struct LoadedTensor {
    /// Its shape and time base, and how it was encoded.
    pub format: Format,
    /// `[frames, bins, channels]` in row-major order.
    pub values: Vec<f32>,
}

impl LoadedTensor {
    /// Reads a tensor that is in memory or in one of these packs.
    pub fn read(tensor: &Tensor<'_>, packs: &Packs) -> Result<Self> {
        let mut values = vec![0.0; tensor.format().values()];
        tensor.read_into(packs, &mut values, &mut Vec::new())?;
        Ok(Self { format: *tensor.format(), values })
    }

    /// The values of a waveform, as kernels take them.
    pub fn signal(&self) -> Signal<'_> {
        Signal { samples: &self.values, channels: self.format.channels, rate: self.format.rate }
    }
}

/// A column whose waveforms or features have been read.
#[derive(Clone, Debug)]
pub enum LoadedColumn {
    /// Each row's waveform or features, or `None` for a null.
    Tensors(Vec<Option<TensorValue>>),
    /// References to audio, which has not been decoded.
    References(ArrayRef),
    /// Text, numbers and anything else.
    Plain(ArrayRef),
}

impl Session {
    /// Reads the tensors among rows that one of this session's queries returned.
    pub fn load_columns(&self, rows: &RecordBatch) -> Result<Vec<(String, LoadedColumn)>> {
        let packs = self.catalog.context.packs();
        let in_row = |row, fault| {
            let id = rows.column_by_name("id").and_then(|ids| array_value_to_string(ids, row).ok());
            match (fault, id) {
                (Fault::Outage(outage), _) => outage.into(),
                (cause, Some(id)) => SqlError::Row { id, cause },
                (cause, None) => cause.into(),
            }
        };
        let read = |(row, tensor): (usize, Option<Tensor<'_>>)| {
            let values = tensor.map(|tensor| TensorValue::read(tensor, packs));
            values.transpose().map_err(|fault| in_row(row, fault))
        };
        let load = |column: &ArrayRef| -> Result<_> {
            Ok(match column.data_type() {
                kind if *kind == TENSOR => LoadedColumn::Tensors(
                    tensors(column).enumerate().map(read).collect::<Result<_>>()?,
                ),
                kind if AudioRef::is_type(kind) => LoadedColumn::References(Arc::clone(column)),
                _ => LoadedColumn::Plain(Arc::clone(column)),
            })
        };
        let columns = rows.schema_ref().fields().iter().zip(rows.columns());
        columns.map(|(field, column)| Ok((field.name().clone(), load(column)?))).collect()
    }
}
