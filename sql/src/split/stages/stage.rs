//! One stage of a recipe: the rows that need it, and the program that computes its values.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use foldhash::{HashMap, HashSet};
use wavefeed_spool::{Key, Spool, SpoolWriter};
use wavefeed_udfs::Program;

use super::BaseQuery;
use super::lookup::Table;
use crate::error::Result;

/// Values that a recipe must compute from samples before it can choose its rows.
#[derive(Debug)]
pub struct StagePlan {
    /// Computes the values. Each output is named after its outermost function.
    pub program: Arc<Program>,
    /// Returns the program's inputs, and then the id of each row.
    pub(super) base: BaseQuery,
    pub(super) table: Arc<Table>,
}

impl StagePlan {
    /// Whether its rows are wrong, and not just fewer, while an earlier stage lacks some values.
    pub fn needs_whole_stages(&self) -> bool {
        self.base.needs_whole_stages()
    }

    /// The program's distinct inputs, and then the id of the first row with each, or an empty text.
    /// After a join or an `unnest`, many rows can have the same inputs.
    ///
    /// Every earlier stage must have its [values](Self::add_values).
    pub fn rows(&self) -> Result<Spool> {
        let (mut seen, mut distinct) = (HashSet::default(), SpoolWriter::new(self.schema()));
        self.scan(|rows| {
            let is_new = self.hashes(&rows)?.into_iter().map(|hash| Some(seen.insert(hash)));
            Ok(distinct.push(&filter_record_batch(&rows, &BooleanArray::from_iter(is_new))?)?)
        })?;
        Ok(distinct.finish()?)
    }

    /// A hash of each row's inputs.
    pub fn hashes(&self, rows: &RecordBatch) -> Result<Vec<Key>> {
        Ok(self.table.hashes(rows.columns(), rows.num_rows())?)
    }

    /// Gives the rest of the recipe a column of values for each output, for the inputs whose hashes
    /// are at the positions `known`. Rows with the other `hashes` leave the recipe here.
    pub fn add_values(&self, hashes: &[Key], known: &[u32], values: &[ArrayRef]) -> Result<()> {
        Ok(self.table.add(hashes, known, values)?)
    }

    /// The id of every row whose inputs have one of these hashes, with that hash's position.
    pub fn ids_of(&self, wanted: &[Key]) -> Result<HashSet<(usize, String)>> {
        let wanted: HashMap<_, _> = wanted.iter().zip(0..).collect();
        let mut found = HashSet::default();
        if !wanted.is_empty() {
            self.scan(|rows| {
                let ids = rows.column(rows.num_columns() - 1).as_string::<i32>();
                for (row, hash) in self.hashes(&rows)?.iter().enumerate() {
                    found.extend(wanted.get(hash).map(|&at| (at, ids.value(row).to_owned())));
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    fn schema(&self) -> SchemaRef {
        let inputs = self.program.inputs().fields().iter().cloned();
        let id = Field::new("id", DataType::Utf8, false).into();
        Arc::new(Schema::new(Vec::from_iter(inputs.chain([id]))))
    }

    fn scan(&self, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let schema = self.schema();
        self.base.for_each(|batch| {
            let mut columns = self.table.as_planned(batch.columns())?;
            let ids = cast(batch.column(columns.len()), &DataType::Utf8)?;
            let ids = ids.as_string::<i32>().iter().map(Option::unwrap_or_default);
            columns.push(Arc::new(StringArray::from_iter_values(ids)));
            visit(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        })
    }
}
