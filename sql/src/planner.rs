//! Plans a prepared statement, after looking up in the data what its plan depends on.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SQLOptions};
use datafusion::sql::parser::Statement as EngineStatement;
use datafusion::sql::sqlparser::ast::Statement;
use futures::FutureExt;
use wavefeed_datasets::block_on;

use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::{calls, picks, split};

/// How many rows are tried for the depth of a `to_list` before the error of the last one stands.
const PROBED_ROWS: usize = 20;

pub(crate) fn plan(catalog: &mut Catalog, mut statement: Statement) -> Result<LogicalPlan> {
    if matches!(statement, Statement::ShowTables { .. }) {
        ["rejects", "versions"].into_iter().try_for_each(|name| catalog.add_on_demand(name))?;
    }
    for table in named_tables(catalog, &statement)? {
        catalog.require_table(&table)?;
    }
    for (table, column) in calls::picked_columns(&mut statement)? {
        picks::load(catalog, &table, &column)?;
    }
    while calls::next_axes_probe(&statement, 0).is_some() {
        let axes = probe_axes(catalog, &statement)?;
        calls::set_next_axes(&mut statement, axes);
    }
    plan_as_it_is(catalog, statement)
}

/// The tables that a statement needs the catalog to have.
pub(crate) fn named_tables(catalog: &Catalog, statement: &Statement) -> Result<Vec<String>> {
    let state = catalog.engine.state();
    let mut tables = state.resolve_table_references(&wrap(statement.clone()))?;
    tables.retain(|table| {
        table.schema().is_none() && !state.table_functions().contains_key(table.table())
    });
    Ok(tables.iter().map(|table| table.table().to_owned()).collect())
}

/// A plan, ready to run whole.
pub(crate) fn frame_of(catalog: &Catalog, plan: LogicalPlan) -> Result<DataFrame> {
    let mut state = catalog.engine.state();
    let plan = split::whole(
        plan,
        &state,
        catalog.dataset.as_ref().map_or(0, |snapshot| snapshot.record().origin.seed),
    )?;
    if split::plan_reads_payloads(&plan) {
        // DataFusion counts rows, not bytes, and a row may be a whole song.
        state.config_mut().options_mut().execution.batch_size =
            2 * std::thread::available_parallelism().map_or(1, usize::from);
    }
    Ok(DataFrame::new(state, plan))
}

fn plan_as_it_is(catalog: &Catalog, statement: Statement) -> Result<LogicalPlan> {
    let plan = block_on(catalog.engine.state().statement_to_plan(wrap(statement)).boxed())?;
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only
        .verify_plan(&plan)
        .or_else(|_| refuse("a query can only read; to keep its result, redirect the output"))?;
    Ok(plan)
}

fn probe_axes(catalog: &Catalog, statement: &Statement) -> Result<i64> {
    let mut outcome = Ok(1);
    for probe in (0..PROBED_ROWS).filter_map(|row| calls::next_axes_probe(statement, row)) {
        match collect(frame_of(catalog, plan_as_it_is(catalog, probe)?)?) {
            Ok(found) => match found.column(0).as_primitive::<Int64Type>().iter().next() {
                Some(Some(axes)) => return Ok(axes),
                Some(None) => {}
                None => break,
            },
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

fn wrap(statement: Statement) -> EngineStatement {
    EngineStatement::Statement(Box::new(statement))
}

/// Runs a plan to the end.
pub(crate) fn collect(frame: DataFrame) -> Result<RecordBatch> {
    let announced = Arc::clone(frame.schema().inner());
    let batches = block_on(frame.collect().boxed())?;
    Ok(concat_batches(&batches.first().map_or(announced, RecordBatch::schema), &batches)?)
}
