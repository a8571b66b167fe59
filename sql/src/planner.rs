//! Plans a prepared statement, after looking up in the data what its plan depends on.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SQLOptions;
use datafusion::sql::parser::Statement as EngineStatement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{DescribeAlias, Statement};
use futures::FutureExt;
use wavefeed_store::block_on;

use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::execute::{collect, frame_of, seed_of};
use crate::search::{find_in_plan, user_call};
use crate::{calls, classes, describe, growth, picks, tensor_use};

/// How many rows are probed for the axes of a `to_list` before the last error is returned.
const PROBED_ROWS: usize = 20;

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
    picks::complete(catalog, &mut statement)?;
    while calls::next_axes_probe(&statement, 0).is_some() {
        let axes = probe_axes(catalog, &statement)?;
        calls::set_next_axes(&mut statement, axes);
    }
    let own = picked.iter().filter(|(table, _)| table.to_lowercase() == catalog.main_table());
    let own: Vec<_> = own.map(|(_, column)| column.as_str()).collect();
    picks::bind(catalog, plan_as_it_is(catalog, statement)?, &own, seed)
}

/// The tables that a statement refers to.
pub(crate) fn named_tables(catalog: &Catalog, statement: &Statement) -> Result<Vec<String>> {
    let state = catalog.engine.state();
    let mut tables = state.resolve_table_references(&wrap(statement.clone()))?;
    tables.retain(|table| {
        table.schema().is_none() && !state.table_functions().contains_key(table.table())
    });
    Ok(tables.iter().map(|table| table.table().to_owned()).collect())
}

fn plan_as_it_is(catalog: &Catalog, statement: Statement) -> Result<LogicalPlan> {
    let plan = block_on(catalog.engine.state().statement_to_plan(wrap(statement)).boxed())?;
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only
        .verify_plan(&plan)
        .or_else(|_| refuse("a query can only read; to keep its result, redirect the output"))?;
    tensor_use::check(&plan)?;
    describe::fix_information_schema(catalog, classes::bind(catalog, growth::bound(plan)?)?)
}

fn probe_axes(catalog: &Catalog, statement: &Statement) -> Result<i64> {
    let mut outcome = Ok(1);
    for probe in (0..PROBED_ROWS).filter_map(|row| calls::next_axes_probe(statement, row)) {
        let plan = plan_as_it_is(catalog, probe)?;
        if let Some(function) = find_in_plan(&plan, user_call).filter(|_| catalog.plans_recipe) {
            return refuse(format!(
                "to_list cannot know how many axes {function} returns; give their number, as in to_list(x, axes => 2)"
            ));
        }
        match collect(frame_of(catalog, plan, seed_of(catalog))?) {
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
