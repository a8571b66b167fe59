//! Columns whose rows are looked up by id, as in a left join that needs little memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Fields};
use wavefeed_spool::SpoolMap;

use crate::error::Result;
use crate::key::key_of;

/// Rows by their ids, in a temporary file once they are many.
#[derive(Debug)]
pub struct ById {
    /// The columns.
    pub fields: Fields,
    rows: SpoolMap,
}

impl ById {
    /// No rows yet, with these columns.
    pub fn new(fields: Fields) -> Self {
        Self { fields, rows: SpoolMap::default() }
    }

    /// Adds rows with these ids.
    pub fn insert<'a>(
        &mut self,
        ids: impl Iterator<Item = &'a str>,
        rows: &RecordBatch,
    ) -> Result<()> {
        let values: ArrayRef = Arc::new(StructArray::from(rows.clone()));
        Ok(self.rows.insert(ids.map(|id| Some(key_of(id))), &values)?)
    }

    /// Whether a row with this id was added.
    pub fn contains(&self, id: &str) -> bool {
        self.rows.contains(&key_of(id))
    }

    /// A column for each field, with nulls for the ids that were not added.
    pub fn get<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Result<Vec<ArrayRef>> {
        let keys = Vec::from_iter(ids.map(key_of));
        let (rows, _) = self.rows.get(&keys, &DataType::Struct(self.fields.clone()))?;
        Ok(rows.as_struct().flatten().1)
    }
}
