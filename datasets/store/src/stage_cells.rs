//! The cells that a recipe computed to choose its rows. No column shows them, and a version keeps
//! them as attachments for the next build.

use arrow::array::{ArrayRef, RecordBatch};
use wavefeed_tensor::{TENSOR, tensors};

use crate::columns::{format_array, format_column, to_tensors};
use crate::error::Result;

const VALUE: &str = "value";

/// The cells of one call in a stage.
#[derive(Clone, Debug)]
pub struct StageCells {
    /// The hash of the call's formula.
    pub formula: u128,
    /// What needs the cells. It tells apart two calls with one formula.
    pub owner: String,
    /// The key of each cell.
    pub keys: ArrayRef,
    /// The cells. Tensors must be in the dataset's packs.
    pub values: ArrayRef,
}

impl StageCells {
    /// The formula and the owner in an attachment's key, if it holds a stage's cells.
    pub fn named_by(key: &str) -> Option<(u128, &str)> {
        let (formula, owner) = key.strip_prefix("cells ")?.split_once(" of ")?;
        Some((u128::from_str_radix(formula, 16).ok()?, owner))
    }

    /// The key and the table of its attachment.
    pub fn to_attachment(&self) -> Result<(String, RecordBatch)> {
        let values = match *self.values.data_type() == TENSOR {
            true => (format_column(VALUE), format_array(&Vec::from_iter(tensors(&self.values)))?),
            false => (VALUE.to_owned(), self.values.clone()),
        };
        let table = RecordBatch::try_from_iter([("key".to_owned(), self.keys.clone()), values])?;
        Ok((format!("cells {:032x} of {}", self.formula, self.owner), table))
    }

    pub(crate) fn from_attachment(key: &str, table: &RecordBatch) -> Option<Self> {
        let (formula, owner) = Self::named_by(key)?;
        let values = table.column_by_name(VALUE).cloned().or_else(|| to_tensors(table, VALUE))?;
        let keys = table.column_by_name("key")?.clone();
        Some(Self { formula, owner: owner.to_owned(), keys, values })
    }
}
