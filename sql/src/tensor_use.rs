//! Refuses SQL that would treat a waveform or features as the raw bytes of its Arrow value.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, SortExpr};
use wavefeed_tensor::holds_tensor;
use wavefeed_udfs::{CallSite, Error};

/// DataFusion's functions that choose among their arguments or list them, and so need one type.
const OF_ONE_TYPE: &[&str] =
    &["coalesce", "nvl2", "make_array", "array_append", "array_prepend", "array_concat"];

/// Other functions that only count values or move them. `content` is the hash in `facts`.
#[rustfmt::skip]
const MOVING: &[&str] = &[
    "count", "grouping", "array_agg", "first_value", "last_value", "nth_value", "lag", "lead",
    "struct", "named_struct", "get_field", "map", "map_extract", "map_keys", "map_values",
    "array_element", "array_any_value", "array_slice", "array_reverse", "array_repeat",
    "array_pop_front", "array_pop_back", "array_compact", "array_distinct", "array_length",
    "cardinality", "empty", "flatten", "content",
];

pub(crate) fn check(plan: &LogicalPlan) -> Result<()> {
    plan.apply_with_subqueries(|node| {
        let scope = Scope(merge_schema(&node.inputs()));
        scope.check_node(node)?;
        node.apply_expressions(|expr| {
            expr.apply(|part| scope.check_expr(part).map(|()| TreeNodeRecursion::Continue))
        })
    })?;
    Ok(())
}

/// The schema that a node's expressions are evaluated against.
struct Scope(DFSchema);

impl Scope {
    fn check_node(&self, node: &LogicalPlan) -> Result<()> {
        match node {
            LogicalPlan::Sort(sort) => self.check_order(&sort.expr),
            LogicalPlan::Join(join) => {
                join.on.iter().try_for_each(|(left, right)| self.one_type("a join", [left, right]))
            }
            LogicalPlan::Union(union) => (0..union.schema.fields().len()).try_for_each(|column| {
                let types = union.inputs.iter().map(|input| input.schema().field(column));
                one_type("UNION", types.map(|field| field.data_type().clone()))
            }),
            _ => Ok(()),
        }
    }

    fn check_expr(&self, expr: &Expr) -> Result<()> {
        match expr {
            Expr::BinaryExpr(binary) => {
                self.none(format_args!("`{}`", binary.op), [&*binary.left, &*binary.right])
            }
            Expr::Like(like) | Expr::SimilarTo(like) => {
                self.none("LIKE", [&*like.expr, &*like.pattern])
            }
            Expr::Between(range) => self.none("BETWEEN", [&*range.expr, &*range.low, &*range.high]),
            Expr::InList(test) => self.none("IN", test.list.iter().chain([&*test.expr])),
            Expr::InSubquery(test) => {
                self.none("IN", [&*test.expr, &Expr::ScalarSubquery(test.subquery.clone())])
            }
            Expr::SetComparison(test) => {
                self.none("ANY or ALL", [&*test.expr, &Expr::ScalarSubquery(test.subquery.clone())])
            }
            Expr::Negative(value) => self.none("`-`", [&**value]),
            Expr::Cast(cast) => self.check_cast(expr, &cast.expr),
            Expr::TryCast(cast) => self.check_cast(expr, &cast.expr),
            Expr::Case(case) => {
                let tests = case.when_then_expr.iter().map(|(test, _)| test).chain(&case.expr);
                self.none("a test in CASE", tests.map(Box::as_ref))?;
                let results = case.when_then_expr.iter().map(|(_, result)| result);
                self.one_type("CASE", results.chain(&case.else_expr).map(Box::as_ref))
            }
            Expr::ScalarFunction(call) if call.name().starts_with("arrow_") => {
                self.none(call.name(), call.args.iter().chain([expr]))
            }
            Expr::ScalarFunction(call) if CallSite::of(expr).is_none() => {
                self.check_call(call.name(), &call.args)
            }
            Expr::AggregateFunction(call) => {
                self.check_order(&call.params.order_by)?;
                self.check_call(call.func.name(), &call.params.args)
            }
            Expr::WindowFunction(call) => {
                self.check_order(&call.params.order_by)?;
                self.check_call(call.fun.name(), &call.params.args)
            }
            _ => Ok(()),
        }
    }

    fn check_call(&self, name: &str, args: &[Expr]) -> Result<()> {
        match (name, args) {
            ("lag" | "lead", [value, _, default]) => self.one_type(name, [value, default]),
            _ if OF_ONE_TYPE.contains(&name) => self.one_type(name, args),
            _ if MOVING.contains(&name) => Ok(()),
            _ => self.none(name, args),
        }
    }

    /// The planner casts the rows of `VALUES` and of a recursive step to one type.
    fn check_cast(&self, cast: &Expr, value: &Expr) -> Result<()> {
        match self.type_of(value) {
            from if from.is_null() || from == self.type_of(cast) => Ok(()),
            _ => self.none("a cast", [cast, value]),
        }
    }

    fn check_order(&self, keys: &[SortExpr]) -> Result<()> {
        self.none("ORDER BY", keys.iter().map(|key| &key.expr))
    }

    fn none<'a>(
        &self,
        what: impl ToString,
        values: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<()> {
        // An operator never returns a tensor, and finding the type of a long chain is slow.
        let mut values = values.into_iter().filter(|value| !matches!(value, Expr::BinaryExpr(_)));
        match values.any(|value| holds_tensor(&self.type_of(value))) {
            true => Err(Error::NotForTensors(what.to_string()).into()),
            false => Ok(()),
        }
    }

    fn one_type<'a>(&self, what: &str, values: impl IntoIterator<Item = &'a Expr>) -> Result<()> {
        one_type(what, values.into_iter().map(|value| self.type_of(value)))
    }

    /// An expression without a type counts as null here; DataFusion reports its error later.
    fn type_of(&self, expr: &Expr) -> DataType {
        expr.get_type(&self.0).unwrap_or(DataType::Null)
    }
}

fn one_type(what: &str, types: impl Iterator<Item = DataType>) -> Result<()> {
    let (tensors, others): (Vec<_>, Vec<_>) =
        types.filter(|data_type| !data_type.is_null()).partition(holds_tensor);
    match tensors.is_empty() || others.is_empty() {
        true => Ok(()),
        false => Err(Error::MixedWithTensors(what.to_owned()).into()),
    }
}
