//! A recipe that has been planned, and of which nothing has run.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use wavefeed_spool::{Spool, SpoolWriter};
use wavefeed_udfs::Program;

use crate::error::{Result, refuse};
use crate::row_wise::RowWise;
use crate::split::{BaseQuery, FilterPlan, StagePlan};
use crate::stack::with_large_stack;

/// A recipe's stages, and the base and the program of its columns.
#[derive(Debug)]
pub struct RecipePlan {
    /// What must be computed from samples, in this order, before the recipe's rows are known.
    pub stages: Vec<StagePlan>,
    /// The recipe's conditions in the order that they are applied, if it has stages.
    pub filters: Vec<FilterPlan>,
    /// The program that computes the recipe's columns.
    pub program: Arc<Program>,
    /// The recipe's query with spacing, comments and the order of named arguments normalised.
    pub normal_sql: String,
    pub(crate) base: BaseQuery,
}

impl RecipePlan {
    /// Runs the base, and returns the program's inputs. Every stage must have its values.
    pub fn inputs(&self) -> Result<Spool> {
        let schema = Arc::clone(self.program.inputs());
        let row_wise = with_large_stack(0, || Ok(RowWise::of(&self.base)))?;
        if let Some(rows) = row_wise.and_then(|base| base.into_spool(Arc::clone(&schema))) {
            return Ok(rows);
        }
        let mut inputs = SpoolWriter::new(schema);
        self.base.for_each(|rows| Ok(inputs.push(&inputs_of(&self.program, &rows)?.0)?))?;
        Ok(inputs.finish()?)
    }

    /// See [`StagePlan::needs_whole_stages`].
    pub fn needs_whole_stages(&self) -> bool {
        self.base.needs_whole_stages()
    }
}

/// The program's inputs among the columns of its base, and the columns after them.
pub(crate) fn inputs_of(
    program: &Program,
    base: &RecordBatch,
) -> Result<(RecordBatch, Vec<ArrayRef>)> {
    let schema = program.inputs();
    let (columns, extras) = base.columns().split_at(schema.fields().len());
    let columns = columns.iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| as_declared(column, field.data_type()));
    let count = RecordBatchOptions::new().with_row_count(Some(base.num_rows()));
    let columns = columns.collect::<Result<_>>()?;
    Ok((RecordBatch::try_new_with_options(Arc::clone(schema), columns, &count)?, extras.to_vec()))
}

/// DataFusion may return another type than its logical plan declared, such as another layout of text.
fn as_declared(column: &ArrayRef, declared: &DataType) -> Result<ArrayRef> {
    let (given, converted) = (column.data_type(), cast(column, declared)?);
    if given != declared && given.is_numeric() && *cast(&converted, given)? != **column {
        return refuse(format!(
            "a value was planned as {declared} and came as {given}; state its type with CAST"
        ));
    }
    Ok(converted)
}
