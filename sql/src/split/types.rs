//! Makes a plan declare the types that it will give.
//!
//! Until DataFusion analyses a plan, a `CASE` or a union claims the type of its first branch. A
//! program is compiled before that, so it would take the 0.5 of `THEN 1 ELSE 0.5` as an integer.
//! The whole analysis cannot run first, since the casts that it adds would change cells' keys.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::type_coercion::other::get_coerce_type_for_case_expression;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Union, cast};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

/// Gives each `CASE` and union the common type of its branches. Any other plan stays as it is.
pub(super) fn unify_branches(plan: LogicalPlan) -> Result<LogicalPlan> {
    // After the first change, the schema of any later node may be out of date.
    let mut has_changed = false;
    let unified = plan.transform_up_with_subqueries(|node| {
        let node = match node {
            LogicalPlan::Union(union) => unify_inputs(union)?,
            node => cast_cases(node)?,
        };
        has_changed |= node.transformed;
        match has_changed {
            true => node.data.recompute_schema().map(Transformed::yes),
            false => Ok(node),
        }
    })?;
    Ok(unified.data)
}

fn unify_inputs(union: Union) -> Result<Transformed<LogicalPlan>> {
    // The inputs of a union by name claim the union's types, and not their own.
    let own = |input: &Arc<LogicalPlan>| input.as_ref().clone().recompute_schema().map(Arc::new);
    let inputs = union.inputs.iter().map(own).collect::<Result<_>>()?;
    match (Union { inputs, schema: Arc::clone(&union.schema) }) {
        actual if is_mixed(&actual) => {
            TypeCoercionRewriter::coerce_union(actual).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(LogicalPlan::Union(union))),
    }
}

fn is_mixed(union: &Union) -> bool {
    union.inputs.iter().any(|input| {
        let mut fields = input.schema().fields().iter().zip(union.schema.fields());
        fields.any(|(own, declared)| differ(own.data_type(), declared.data_type()))
    })
}

fn cast_cases(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (names, schema) = (NamePreserver::new(&node), merge_schema(&node.inputs()));
    node.map_expressions(|expr| {
        let name = names.save(&expr);
        let unified = expr.transform_up(|part| {
            Ok(match undeclared_type(&part, &schema) {
                Some(common) => Transformed::yes(cast(part, common)),
                None => Transformed::no(part),
            })
        })?;
        Ok(unified.update_data(|expr| name.restore(expr)))
    })
}

/// The type of a `CASE` that claims another. If its branches have none, the analysis says so.
fn undeclared_type(expr: &Expr, schema: &DFSchema) -> Option<DataType> {
    let Expr::Case(case) = expr else { return None };
    let thens = case.when_then_expr.iter().map(|(_, then)| then.get_type(schema).ok());
    let thens = thens.collect::<Option<Vec<_>>>()?;
    let otherwise = case.else_expr.as_ref().map(|it| it.get_type(schema)).transpose().ok()?;
    let common = get_coerce_type_for_case_expression(&thens, otherwise.as_ref())?;
    differ(&common, &expr.get_type(schema).ok()?).then_some(common)
}

/// Whether two types hold different values, and not just the same ones in another layout.
fn differ(a: &DataType, b: &DataType) -> bool {
    !(DFSchema::datatype_is_logically_equal(a, b) || (a.is_string() && b.is_string()))
}
