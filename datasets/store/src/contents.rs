//! What a version holds.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use rayon::prelude::*;
use wavefeed_spool::Spool;
use wavefeed_tensor::{TENSOR, tensor_at};

use crate::columns::{is_hidden, is_key};
use crate::error::Result;
use crate::{Reject, StageCells};

/// Everything that a version holds, except the payloads that it points to.
#[derive(Clone, Debug)]
pub struct Contents {
    /// The table `clips`, in [`storable`](crate::storable) types, with a text `id`. Among its
    /// columns are the [hidden](crate::is_hidden) keys and locations.
    pub rows: Spool,
    /// The table `rejects`.
    pub rejects: Vec<Reject>,
    /// The version's other tables, keyed by the text of their [`Attachment`](crate::Attachment).
    pub attachments: BTreeMap<String, RecordBatch>,
}

impl Contents {
    /// The table `clips` as queries see it.
    pub fn visible(&self) -> Result<Spool> {
        let names = self.rows.schema().fields().iter().map(|field| field.name());
        Ok(self.rows.select(&Vec::from_iter(names.filter(|name| !is_hidden(name))))?)
    }

    /// The columns of keys.
    pub fn keys(&self) -> Result<Spool> {
        let names = self.rows.schema().fields().iter().map(|field| field.name());
        Ok(self.rows.select(&Vec::from_iter(names.filter(|name| is_key(name))))?)
    }

    /// The cells of the recipe's stages.
    pub fn stage_cells(&self) -> impl Iterator<Item = StageCells> {
        self.attachments.iter().filter_map(|(key, table)| StageCells::from_attachment(key, table))
    }
}

/// The id of each of these clips.
pub fn ids(rows: &RecordBatch) -> impl Iterator<Item = &str> {
    let ids = rows.column_by_name("id").and_then(|ids| ids.as_string_opt::<i32>());
    ids.into_iter().flatten().map(Option::unwrap_or_default)
}

/// The total size of the payloads in these rows, with their indexes.
pub(crate) fn payload_bytes(rows: &RecordBatch) -> u64 {
    let of_column = |column: &ArrayRef| -> u64 {
        let tensors = (0..column.len()).into_par_iter().filter_map(|row| tensor_at(column, row));
        tensors.filter_map(|tensor| Some(tensor.location()?.stored_bytes())).sum()
    };
    rows.columns().iter().filter(|column| *column.data_type() == TENSOR).map(of_column).sum()
}

/// The seconds of audio in each row, from its first tensor with a time axis or else from `duration`.
pub(crate) fn row_seconds(rows: &RecordBatch) -> Vec<f64> {
    let tensors = Vec::from_iter(rows.columns().iter().filter(|it| *it.data_type() == TENSOR));
    let durations =
        rows.column_by_name("duration").and_then(|column| cast(column, &DataType::Float64).ok());
    let durations = durations.as_ref().map(AsArray::as_primitive::<Float64Type>);
    let seconds = |row| {
        let formats = tensors.iter().filter_map(|column| Some(*tensor_at(column, row)?.format()));
        let stated = durations.filter(|it| it.is_valid(row)).map(|it| it.value(row));
        let of_tensor = formats.filter(|format| format.has_time()).map(|it| it.seconds()).next();
        of_tensor.or(stated.filter(|seconds| seconds.is_finite())).unwrap_or(0.0)
    };
    (0..rows.num_rows()).into_par_iter().map(seconds).collect()
}
