//! Makes `DESCRIBE`, `SHOW` and `information_schema` use our type names and a deterministic order.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::functions::string::expr_fn::replace;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col, lit, when};
use futures::FutureExt;
use wavefeed_store::block_on;
use wavefeed_tensor::{TENSOR, tensors};

use crate::catalog::Catalog;
use crate::error::Result;
use crate::execute::{collect, frame_of, seed_of};
use crate::provider::Provider;

const EITHER: &str = "waveform or features";

/// The plan that lists the columns of `described`.
pub(crate) fn columns(catalog: &Catalog, described: &LogicalPlan) -> Result<LogicalPlan> {
    let (fields, columns) = (described.schema().fields(), described.schema().columns());
    let types = fields.iter().zip(columns).map(|(field, column)| match field.data_type() {
        data_type if *data_type == TENSOR => kind(catalog, described, column).to_owned(),
        other => other.to_string().replace(&TENSOR.to_string(), EITHER),
    });
    let nullable = fields.iter().map(|field| if field.is_nullable() { "YES" } else { "NO" });
    let listed = [
        ("column_name", StringArray::from_iter_values(fields.iter().map(|field| field.name()))),
        ("data_type", StringArray::from_iter_values(types)),
        ("is_nullable", StringArray::from_iter_values(nullable)),
    ];
    let rows = RecordBatch::try_from_iter(
        listed.map(|(name, texts)| (name, Arc::new(texts) as ArrayRef)),
    )?;
    let source = provider_as_source(Arc::new(Provider::Spooled(rows.into())));
    Ok(LogicalPlanBuilder::scan("columns", source, None)?.build()?)
}

/// The plan that reads a table whole.
pub(crate) fn table(catalog: &Catalog, name: impl Into<TableReference>) -> Result<LogicalPlan> {
    Ok(block_on(catalog.engine.table(name.into()).boxed())?.into_unoptimized_plan())
}

/// Sorts the tables of `information_schema`, which come in the order of hash maps, and gives
/// `columns` the types that `DESCRIBE` gives.
pub(crate) fn fix_information_schema(catalog: &Catalog, plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node: LogicalPlan| -> Result<_> {
        let name = match &node {
            LogicalPlan::TableScan(scan)
                if scan.table_name.schema() == Some("information_schema") =>
            {
                scan.table_name.clone()
            }
            _ => return Ok(Transformed::no(node)),
        };
        let columns = node.schema().columns();
        let order = columns.iter().filter(|column| column.name != "column_name").cloned();
        let sorted = LogicalPlanBuilder::new(node).sort_by(order.map(Expr::Column))?;
        if name.table() != "columns" {
            return Ok(Transformed::yes(sorted.build()?));
        }
        let types = types(catalog)?.alias_qualified(Some(name), "data_type");
        let typed = columns.into_iter().map(|column| match column.name.as_str() {
            "data_type" => types.clone(),
            _ => Expr::Column(column),
        });
        Ok(Transformed::yes(sorted.project(typed)?.build()?))
    };
    Ok(plan.transform_up_with_subqueries(|node| Ok(rewrite(node)?))?.data)
}

/// An expression for the `data_type` column of `information_schema.columns`.
fn types(catalog: &Catalog) -> Result<Expr> {
    let mut types = replace(col("data_type"), lit(TENSOR.to_string()), lit(EITHER));
    for name in catalog.table_names()?.into_iter().filter(|name| catalog.has_table(name)) {
        let rows = table(catalog, TableReference::bare(name.as_str()))?;
        for (field, column) in rows.schema().fields().iter().zip(rows.schema().columns()) {
            if *field.data_type() == TENSOR {
                let is_it =
                    col("table_name").eq(lit(&name)).and(col("column_name").eq(lit(field.name())));
                types = when(is_it, lit(kind(catalog, &rows, column))).otherwise(types)?;
            }
        }
    }
    Ok(types)
}

/// Waveforms and features have one Arrow type, so this reads the column's first non-null value.
fn kind(catalog: &Catalog, rows: &LogicalPlan, column: Column) -> &'static str {
    let is_waveform = || -> Result<Option<bool>> {
        let value = Expr::Column(column);
        let given = LogicalPlanBuilder::new(rows.clone()).filter(value.clone().is_not_null())?;
        let first = given.limit(0, Some(1))?.project([value])?.build()?;
        let first = collect(frame_of(catalog, first, seed_of(catalog))?)?;
        Ok(tensors(first.column(0)).flatten().next().map(|tensor| tensor.format().is_waveform()))
    };
    match is_waveform() {
        Ok(Some(true)) => "waveform",
        Ok(Some(false)) => "features",
        // `DESCRIBE` must work even if the query's rows cannot be computed.
        Ok(None) | Err(_) => EITHER,
    }
}
