//! Plans a prepared statement, after looking up in the data what its plan depends on.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SQLOptions};
use datafusion::sql::parser::Statement as EngineStatement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{DescribeAlias, Statement};
use futures::FutureExt;
use wavefeed_datasets::block_on;

use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::stack::with_room;
use crate::{calls, describe, growth, picks, split, tensor_use};

/// How many rows are tried for the depth of a `to_list` before the error of the last one stands.
const PROBED_ROWS: usize = 20;

/// The rows in a batch of payloads, where the size of a batch decides the order of a join's rows and
/// of a sort's ties, or how a sum is rounded, and so must not follow the number of cores.
const PAYLOAD_BATCH_ROWS: usize = 16;

pub(crate) fn plan(
    catalog: &mut Catalog,
    mut statement: Statement,
    seed: u64,
) -> Result<LogicalPlan> {
    use DescribeAlias::{Desc, Describe};
    if let Statement::Explain { describe_alias: Describe | Desc, statement, .. } = statement {
        let described = plan(catalog, *statement, seed)?;
        return describe::columns(catalog, &described);
    }
    if matches!(statement, Statement::ShowTables { .. }) {
        ["rejects", "versions"].into_iter().try_for_each(|name| catalog.add_on_demand(name))?;
    }
    for table in named_tables(catalog, &statement)? {
        catalog.require_table(&table)?;
    }
    if let Statement::ExplainTable { describe_alias: Describe | Desc, table_name, .. } = statement {
        let described =
            describe::table(catalog, object_name_to_table_reference(table_name, true)?)?;
        return describe::columns(catalog, &described);
    }
    let picked = calls::picked_columns(&mut statement)?;
    for (table, column) in &picked {
        picks::load(catalog, table, column)?;
    }
    while calls::next_axes_probe(&statement, 0).is_some() {
        let axes = probe_axes(catalog, &statement)?;
        calls::set_next_axes(&mut statement, axes);
    }
    let own = picked.iter().filter(|(table, _)| table.to_lowercase() == catalog.main_table());
    let own: Vec<_> = own.map(|(_, column)| column.as_str()).collect();
    picks::bind(catalog, plan_as_it_is(catalog, statement)?, &own, seed)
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

/// The seed of a query that is neither a recipe nor a feed.
pub(crate) fn seed_of(catalog: &Catalog) -> u64 {
    catalog.dataset.as_ref().map_or(0, |snapshot| snapshot.record().origin.seed)
}

/// A plan, ready to run whole.
pub(crate) fn frame_of(catalog: &Catalog, plan: LogicalPlan, seed: u64) -> Result<DataFrame> {
    let mut state = catalog.engine.state();
    let plan = split::whole(plan, &state, seed)?;
    if split::plan_reads_payloads(&plan) {
        // DataFusion counts rows, not bytes, and a row may be a whole song.
        state.config_mut().options_mut().execution.batch_size = match is_row_wise(&plan) {
            true => 2 * std::thread::available_parallelism().map_or(1, usize::from),
            false => PAYLOAD_BATCH_ROWS,
        };
    }
    Ok(DataFrame::new(state, plan))
}

/// Whether a plan's result is the same for any size of batch.
fn is_row_wise(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{EmptyRelation, Filter, Limit, Projection, SubqueryAlias, TableScan};
    let mut is_row_wise = true;
    // The closure cannot fail.
    let _ = plan.apply_with_subqueries(|node| {
        is_row_wise &= matches!(
            node,
            Projection(_)
                | Filter(_)
                | Limit(_)
                | SubqueryAlias(_)
                | TableScan(_)
                | EmptyRelation(_)
        );
        Ok(TreeNodeRecursion::Continue)
    });
    is_row_wise
}

fn plan_as_it_is(catalog: &Catalog, statement: Statement) -> Result<LogicalPlan> {
    let plan = block_on(catalog.engine.state().statement_to_plan(wrap(statement)).boxed())?;
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only
        .verify_plan(&plan)
        .or_else(|_| refuse("a query can only read; to keep its result, redirect the output"))?;
    tensor_use::check(&plan)?;
    describe::mend_information_schema(catalog, growth::bound(plan)?)
}

fn probe_axes(catalog: &Catalog, statement: &Statement) -> Result<i64> {
    let mut outcome = Ok(1);
    for probe in (0..PROBED_ROWS).filter_map(|row| calls::next_axes_probe(statement, row)) {
        match collect(frame_of(catalog, plan_as_it_is(catalog, probe)?, seed_of(catalog))?) {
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
    let batches = with_room(0, || Ok(block_on(frame.collect().boxed())?))?;
    Ok(concat_batches(&batches.first().map_or(announced, RecordBatch::schema), &batches)?)
}
