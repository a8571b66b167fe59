//! One stage of a recipe: the rows that need it, and the program that computes its values.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::{cast, concat_batches, filter_record_batch};
use arrow::datatypes::DataType;
use foldhash::{HashMap, HashSet};
use wavefeed_udfs::Program;

use super::BaseQuery;
use super::lookup::{Results, Table, hash_arguments};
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

/// The distinct inputs of a stage. After a join or an `unnest`, many rows can have the same.
#[derive(Debug)]
pub struct StageRows {
    /// The program's inputs.
    pub inputs: RecordBatch,
    /// The id of the first row with each input, or an empty text if the rows have no ids.
    pub ids: StringArray,
    hashes: Vec<u128>,
}

impl StagePlan {
    /// Whether its rows are wrong, and not just fewer, while an earlier stage lacks some values.
    pub fn needs_whole_stages(&self) -> bool {
        self.base.needs_whole_stages()
    }

    /// Runs the stage's base. Every earlier stage must have its [values](Self::set_values).
    pub fn rows(&self) -> Result<StageRows> {
        let (mut seen, mut hashes) = (HashSet::default(), Vec::new());
        let (mut parts, mut ids) = (Vec::new(), Vec::new());
        self.scan(|batch| {
            let is_new: Vec<_> = batch.hashes.iter().map(|hash| seen.insert(*hash)).collect();
            for row in (0..is_new.len()).filter(|&row| is_new[row]) {
                hashes.push(batch.hashes[row]);
                ids.push(batch.ids.value(row).to_owned());
            }
            parts.push(filter_record_batch(&batch.inputs, &BooleanArray::from(is_new))?);
            Ok(())
        })?;
        let inputs = concat_batches(self.program.inputs(), &parts)?;
        Ok(StageRows { inputs, ids: ids.into(), hashes })
    }

    /// The id of every row whose input is one of `wanted`, with that input's position.
    pub fn ids_of(&self, rows: &StageRows, wanted: &[u32]) -> Result<Vec<(u32, String)>> {
        let wanted: HashMap<_, _> =
            wanted.iter().map(|&row| (rows.hashes[row as usize], row)).collect();
        let mut found = HashSet::default();
        if !wanted.is_empty() {
            self.scan(|batch| {
                for (row, hash) in batch.hashes.iter().enumerate() {
                    found.extend(wanted.get(hash).map(|&at| (at, batch.ids.value(row).to_owned())));
                }
                Ok(())
            })?;
        }
        Ok(found.into_iter().collect())
    }

    /// Gives the rest of the recipe a column of values for each output, for the inputs at the
    /// positions `known`. Rows with the other inputs leave the recipe here.
    pub fn set_values(&self, rows: &StageRows, known: &[u32], values: Vec<ArrayRef>) {
        let mut positions: HashMap<_, _> = rows.hashes.iter().map(|&hash| (hash, None)).collect();
        for (&row, position) in known.iter().zip(0..) {
            positions.insert(rows.hashes[row as usize], Some(position));
        }
        self.table.results.get_or_init(|| Results { positions, values });
    }

    fn scan(&self, mut visit: impl FnMut(StageRows) -> Result<()>) -> Result<()> {
        let schema = self.program.inputs();
        self.base.for_each(|batch| {
            let columns = self.table.as_planned(batch.columns())?;
            let hashes = hash_arguments(&columns, batch.num_rows())?;
            let ids = cast(batch.column(columns.len()), &DataType::Utf8)?;
            let ids = ids.as_string::<i32>().iter().map(Option::unwrap_or_default);
            let count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let inputs = RecordBatch::try_new_with_options(Arc::clone(schema), columns, &count)?;
            visit(StageRows { inputs, ids: StringArray::from_iter_values(ids), hashes })
        })
    }
}
