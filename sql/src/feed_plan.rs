//! A feed's query whose base has run, for a caller that tries the program on rows of its choice.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{Field, Fields, Schema};
use wavefeed_spool::{Spool, SpoolWriter};
use wavefeed_udfs::Program;

use crate::error::{Result, refuse};
use crate::split::{QuerySplit, Use};
use crate::stack::with_large_stack;
use crate::{Session, calls};

/// A feed's program, and the rows that its query selects.
#[derive(Debug)]
pub struct FeedPlan {
    /// The program that computes the feed's columns.
    pub program: Program,
    /// The program's inputs, and then the id if the rows have one.
    rows: Spool,
}

impl Session {
    /// Plans a feed's query and runs the part of it that reads no payload.
    pub fn plan_feed(&mut self, sql: &str, seed: u64) -> Result<FeedPlan> {
        let mut statement = calls::parse(sql)?;
        self.prepare(&mut statement)?;
        with_large_stack(0, || {
            let QuerySplit { base, program, ids, .. } =
                self.split(statement, Use::Feed { options: 0 }, seed)?;
            let mut writer = None;
            for rows in base.into_batches() {
                let rows = rows?;
                let rows = unnamed(inputs_and_id(&rows, program.inputs(), ids)?, rows.num_rows())?;
                writer.get_or_insert_with(|| SpoolWriter::new(rows.schema())).push(&rows)?;
            }
            let writer = writer.unwrap_or_else(|| SpoolWriter::new(Arc::clone(program.inputs())));
            Ok(FeedPlan { rows: writer.finish()?, program })
        })
    }
}

impl FeedPlan {
    /// How many rows the query selects.
    pub fn rows(&self) -> usize {
        self.rows.rows()
    }

    /// The program's inputs for one row, and that row's id if it has one.
    pub fn row(&self, row: usize) -> Result<(RecordBatch, Option<ArrayRef>)> {
        let Some(found) = self.rows.slices(row..row.saturating_add(1))?.pop() else {
            return refuse(format!("the feed's query selects only {} rows", self.rows()));
        };
        let (schema, (_, mut inputs, _)) = (Arc::clone(self.program.inputs()), found.into_parts());
        let id = inputs.split_off(schema.fields().len()).pop();
        let count = RecordBatchOptions::new().with_row_count(Some(1));
        Ok((RecordBatch::try_new_with_options(schema, inputs, &count)?, id))
    }
}

/// The program's inputs among the columns of its base, and then the column of ids.
pub(crate) fn inputs_and_id(
    base: &RecordBatch,
    inputs: &Schema,
    id: Option<usize>,
) -> Result<Vec<ArrayRef>> {
    // The optimiser may return another string type than the logical plan declared.
    let inputs = base.columns().iter().zip(inputs.fields());
    let inputs = inputs.map(|(column, field)| Ok(cast(column, field.data_type())?));
    inputs.chain(id.map(|id| Ok(Arc::clone(base.column(id))))).collect()
}

/// A batch of columns that are known by their position.
pub(crate) fn unnamed(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    let schema = Arc::new(Schema::new(Fields::from_iter(fields)));
    let count = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &count)?)
}
