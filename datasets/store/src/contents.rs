//! The rows of a version in memory.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use rayon::prelude::*;
use wavefeed_tensor::{TENSOR, tensor_at, tensors};

use crate::{Reject, StageCells};

/// Everything that a version holds, except the payloads that it points to.
#[derive(Clone, Debug)]
pub struct Contents {
    /// The table `clips`, in [`storable`](crate::storable) types, with a text `id`.
    pub rows: RecordBatch,
    /// The keys of each column that was computed from payloads.
    pub keys: Vec<(String, ArrayRef)>,
    /// The table `rejects`.
    pub rejects: Vec<Reject>,
    /// The version's other tables, keyed by the text of their [`Attachment`](crate::Attachment).
    pub attachments: BTreeMap<String, RecordBatch>,
}

impl Contents {
    /// Each row's id.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        ids(&self.rows)
    }

    /// The cells of the recipe's stages.
    pub fn stage_cells(&self) -> impl Iterator<Item = StageCells> {
        self.attachments.iter().filter_map(|(key, table)| StageCells::from_attachment(key, table))
    }
}

pub(crate) fn ids(rows: &RecordBatch) -> impl Iterator<Item = &str> {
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

/// The seconds of audio in each row, from the first tensor column or else from `duration`.
pub(crate) fn row_seconds(rows: &RecordBatch) -> Vec<f64> {
    let has_time = |column: &&ArrayRef| {
        *column.data_type() == TENSOR
            && tensors(column).flatten().next().is_none_or(|first| first.format().has_time())
    };
    if let Some(column) = rows.columns().iter().find(has_time) {
        let seconds = |row| tensor_at(column, row).map_or(0.0, |tensor| tensor.format().seconds());
        return (0..column.len()).into_par_iter().map(seconds).collect();
    }
    let durations =
        rows.column_by_name("duration").and_then(|column| cast(column, &DataType::Float64).ok());
    let known = |seconds: Option<f64>| seconds.filter(|seconds| seconds.is_finite()).unwrap_or(0.0);
    durations.map_or(vec![0.0; rows.num_rows()], |durations| {
        durations.as_primitive::<Float64Type>().iter().map(known).collect()
    })
}
