//! Gives each `class_index` its classes: the values of its label in the tables that the label comes
//! from, before any step of the query drops rows.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::scalar::ScalarValue;
use wavefeed_udfs::CallSite;

use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::execute::{collect, frame_of, seed_of};
use crate::search::{drawing_call, find, find_in_plan, payload_call};

/// A whole table, and a label as an expression over its columns.
type Origin<'a> = (&'a LogicalPlan, Expr);

pub(crate) fn bind(catalog: &Catalog, plan: LogicalPlan) -> Result<LogicalPlan> {
    if find_in_plan(&plan, |expr| open_call(expr).map(drop)).is_none() {
        return Ok(plan);
    }
    let bound = plan.transform_up_with_subqueries(|node| {
        let (names, reader) = (NamePreserver::new(&node), node.clone());
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            let bound = expr.transform_up(|part| {
                let Some((site, label)) = open_call(&part) else {
                    return Ok(Transformed::no(part));
                };
                Ok(Transformed::yes(site.with([("classes", classes(catalog, &reader, label)?)])))
            })?;
            Ok(bound.update_data(|expr| name.restore(expr)))
        })
    })?;
    Ok(bound.data)
}

/// A call of `class_index` without `classes`, and its label.
fn open_call(expr: &Expr) -> Option<(CallSite<'_>, &Expr)> {
    let site = CallSite::of(expr).filter(|site| site.function.name == "class_index")?;
    site.arg("label").filter(|_| !site.has("classes")).map(|label| (site, label))
}

/// The sorted values of a label in an expression of `node`, as a literal list.
fn classes(catalog: &Catalog, node: &LogicalPlan, label: &Expr) -> Result<Expr> {
    let varies = |part: &Expr| drawing_call(part).or(payload_call(part));
    let is_fixed =
        |(_, label): &Origin<'_>| find(label, varies).is_none() && !label.contains_outer();
    let Some(origins) = in_inputs(node, label.clone()).filter(|all| all.iter().all(is_fixed))
    else {
        return refuse(
            "class_index finds the classes only of a label that comes from one table's columns, without \
             samples, draws, aggregates or unnest; list them, as in class_index(label, ['no', 'yes'])",
        );
    };
    let mut labels = BTreeSet::new();
    for (table, label) in origins {
        let values = LogicalPlanBuilder::new(table.clone())
            .project([cast(label, DataType::Utf8).alias("label")])?
            .distinct()?;
        let values = collect(frame_of(catalog, values.build()?, seed_of(catalog))?)?;
        labels.extend(values.column(0).as_string::<i32>().iter().flatten().map(str::to_owned));
    }
    let mut labels = Vec::from_iter(labels);
    if labels.iter().all(|label| label.parse::<i64>().is_ok()) {
        labels.sort_by_key(|label| label.parse::<i64>().ok());
    }
    let labels: Vec<_> = labels.into_iter().map(ScalarValue::from).collect();
    Ok(lit(ScalarValue::List(ScalarValue::new_list_nullable(&labels, &DataType::Utf8))))
}

/// The origins of a label over the columns of one of a node's inputs.
fn in_inputs(node: &LogicalPlan, label: Expr) -> Option<Vec<Origin<'_>>> {
    let has_columns = |input: &&LogicalPlan| {
        label.column_refs().into_iter().all(|column| input.schema().has_column(column))
    };
    let input = node.inputs().into_iter().find(has_columns)?;
    in_output(input, label)
}

/// The origins of a label over a node's own columns. A union has several.
#[recursive::recursive]
fn in_output(node: &LogicalPlan, label: Expr) -> Option<Vec<Origin<'_>>> {
    use LogicalPlan as Plan;
    match node {
        Plan::TableScan(_) | Plan::Values(_) | Plan::EmptyRelation(_) => Some(vec![(node, label)]),
        Plan::Projection(step) => in_inputs(node, inline(label, node, &step.expr)?),
        Plan::Distinct(Distinct::On(step)) => {
            in_inputs(node, inline(label, node, &step.select_expr)?)
        }
        Plan::Aggregate(step) => {
            let keys: Vec<_> = step.group_expr.iter().flat_map(grouping_keys).collect();
            in_inputs(node, inline(label, node, &keys)?)
        }
        Plan::SubqueryAlias(_) | Plan::Union(_) => {
            let mut origins = Vec::new();
            for input in node.inputs() {
                let columns: Vec<_> = input.schema().iter().map(Expr::from).collect();
                origins.extend(in_output(input, inline(label.clone(), node, &columns)?)?);
            }
            Some(origins)
        }
        Plan::Filter(_)
        | Plan::Sort(_)
        | Plan::Limit(_)
        | Plan::Distinct(_)
        | Plan::Window(_)
        | Plan::Join(_)
        | Plan::Unnest(_)
        | Plan::Subquery(_) => in_inputs(node, label),
        _ => None,
    }
}

/// The columns that one item of `GROUP BY` gives.
fn grouping_keys(key: &Expr) -> Vec<Expr> {
    match key {
        Expr::GroupingSet(set) => set.distinct_expr().into_iter().cloned().collect(),
        key => vec![key.clone()],
    }
}

/// Replaces a node's columns by their definitions. `None` if a column has none.
fn inline(label: Expr, node: &LogicalPlan, definitions: &[Expr]) -> Option<Expr> {
    let mut is_defined = true;
    let inlined = label.transform_up(|part| {
        let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
        let definition = definitions.get(node.schema().index_of_column(column)?);
        is_defined &= definition.is_some();
        Ok(Transformed::yes(definition.cloned().map_or(part, Expr::unalias)))
    });
    inlined.ok().filter(|_| is_defined).map(|inlined| inlined.data)
}
