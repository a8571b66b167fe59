//! Columns whose rows are looked up by id, as in a left join that needs little memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Fields};
use wavefeed_spool::SpoolMap;
use wavefeed_store::key_of;

use crate::error::Result;

#[derive(Debug)]
pub(crate) struct ById {
    pub(crate) fields: Fields,
    rows: SpoolMap,
}

impl ById {
    pub(crate) fn new(fields: Fields) -> Self {
        Self { fields, rows: SpoolMap::default() }
    }

    /// Adds rows with these ids.
    pub(crate) fn insert<'a>(
        &mut self,
        ids: impl Iterator<Item = &'a str>,
        rows: &RecordBatch,
    ) -> Result<()> {
        let values: ArrayRef = Arc::new(StructArray::from(rows.clone()));
        Ok(self.rows.insert(ids.map(|id| Some(key_of(id))), &values)?)
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.rows.contains(&key_of(id))
    }

    /// A column for each field, with nulls for the ids that were not added.
    pub(crate) fn get<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Result<Vec<ArrayRef>> {
        let keys = Vec::from_iter(ids.map(key_of));
        let (rows, _) = self.rows.get(&keys, &DataType::Struct(self.fields.clone()))?;
        Ok(rows.as_struct().flatten().1)
    }
}
