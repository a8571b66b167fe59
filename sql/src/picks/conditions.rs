//! Compiles the condition of each `pick`, after separating what it takes from the candidate from
//! what it takes from the current row.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ident, lit};
use datafusion::scalar::ScalarValue;
use wavefeed_store::storable;
use wavefeed_udfs::{CallSite, Candidates, Condition};
use xxhash_rust::xxh3::xxh3_64;

use super::{sorted, table_rows};
use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::execute::collect;
use crate::search::{call, drawing_call, find, find_in_plan, payload_call};

/// Replaces each pick that has a condition with a call of `__pick_where`.
pub(super) fn bind(catalog: &Catalog, plan: LogicalPlan) -> Result<LogicalPlan> {
    if find_in_plan(&plan, |expr| conditional(expr).map(drop)).is_none() {
        return Ok(plan);
    }
    let mut compiled = HashSet::new();
    let bound = plan.transform_up_with_subqueries(|node| {
        let (names, schema) = (NamePreserver::new(&node), merge_schema(&node.inputs()));
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = expr.transform_up(|part| match conditional(&part) {
                Some(pick) => Ok(Transformed::yes(bound(catalog, pick, &schema, &mut compiled)?)),
                None => Ok(Transformed::no(part)),
            })?;
            Ok(expr.update_data(|expr| name.restore(expr)))
        })
    })?;
    Ok(bound.data)
}

fn conditional(expr: &Expr) -> Option<CallSite<'_>> {
    CallSite::of(expr).filter(|site| site.function.name == "pick" && site.arg("where").is_some())
}

/// `compiled` has the keys of the conditions that this query has compiled so far.
fn bound(
    catalog: &Catalog,
    pick: CallSite<'_>,
    schema: &DFSchema,
    compiled: &mut HashSet<u64>,
) -> Result<Expr> {
    let null = || lit(ScalarValue::Null);
    let arg = |name| pick.arg(name).cloned().unwrap_or_else(null);
    let [table, column] = ["table", "column"].map(|name| pick.text(name).unwrap_or_default());
    let (state, parts) = (catalog.engine.state(), Parts::of(&arg("where"))?);
    let field = |(index, expr): (usize, &Expr)| {
        Ok(Field::new(name(Side::Current, index), expr.get_type(schema)?, true))
    };
    let fields = parts.current.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;

    let identity = (table, column, &parts.filters, &parts.candidate, &parts.tests, &fields);
    let key = xxh3_64(format!("{identity:?}").as_bytes());
    if compiled.insert(key) {
        let test = conjunction(parts.tests.clone()).unwrap_or(lit(true));
        let (candidates, current) = (load(catalog, table, column, &parts)?, Schema::new(fields));
        let condition = Condition::new(candidates, Arc::new(current), test, &state)?;
        catalog.context.set_condition(key, condition);
    }
    let current =
        if parts.current.is_empty() { null() } else { call(&state, "struct", parts.current)? };
    let mut args = vec![arg("table"), arg("column"), null(), null(), lit(key), current];
    args.extend([call(&state, "__can_pick_where", args.clone())?, arg("draw"), arg("row")]);
    call(&state, "__pick_where", args)
}

fn load(catalog: &Catalog, table: &str, column: &str, parts: &Parts) -> Result<Candidates> {
    let rows = sorted(table_rows(catalog, table)?)?;
    let has_id = rows.schema().has_column_with_unqualified_name("id");
    let fixed = [
        ident(column).alias("value"),
        if has_id { ident("id") } else { lit(ScalarValue::Null) }.alias("name"),
        conjunction(parts.filters.clone()).unwrap_or(lit(true)).is_true().alias("eligible"),
    ];
    let compared = parts.candidate.iter().enumerate();
    let compared = compared.map(|(index, expr)| expr.clone().alias(name(Side::Candidate, index)));
    let mut columns = collect(rows.select(fixed.into_iter().chain(compared))?)?;
    let [values, ids, eligible] = [(); 3].map(|()| columns.remove_column(0));

    let ids = cast(&ids, &DataType::Utf8)?;
    let hash = |(row, id): (usize, Option<&str>)| {
        id.map_or_else(|| xxh3_64(&(row as u64).to_le_bytes()), |id| xxh3_64(id.as_bytes()))
    };
    Ok(Candidates {
        values: cast(&values, &storable(values.data_type()))?,
        ids: UInt64Array::from_iter_values(ids.as_string::<i32>().iter().enumerate().map(hash)),
        eligible: eligible.as_boolean().values().set_indices().map(|row| row as u32).collect(),
        columns,
    })
}

#[derive(Clone, Copy, Debug)]
enum Side {
    Candidate,
    Current,
}

fn name(side: Side, index: usize) -> String {
    format!("{side:?} {index}")
}

/// A condition in parts.
#[derive(Default)]
struct Parts {
    /// The terms that depend only on the candidate, over its table.
    filters: Vec<Expr>,
    /// The other terms, over the columns that [`name`] gives to `candidate` and `current`.
    tests: Vec<Expr>,
    /// The largest expressions in those terms that depend only on the candidate, over its table.
    candidate: Vec<Expr>,
    /// The largest that depend only on the current row.
    current: Vec<Expr>,
}

impl Parts {
    fn of(condition: &Expr) -> Result<Self> {
        let mut parts = Self::default();
        for term in split_conjunction(condition) {
            match (uses_candidate(term), uses_current(term)) {
                (true, false) => parts.filters.push(over_table(term.clone())?),
                (true, true) => {
                    let test = term.clone().transform_down(|part| Ok(parts.separate(part)?))?;
                    parts.tests.push(test.data);
                }
                (false, _) => {
                    return refuse(
                        "each term of pick's condition must test the picked row, whose columns are written as in \
                         `picked.speaker <> speaker`; a name without `picked.` is the current row's",
                    );
                }
            }
        }
        Ok(parts)
    }

    fn separate(&mut self, part: Expr) -> Result<Transformed<Expr>> {
        let (side, known, part) = match (uses_candidate(&part), uses_current(&part)) {
            (true, false) => (Side::Candidate, &mut self.candidate, over_table(part)?),
            (false, true) => (Side::Current, &mut self.current, part),
            (true, true) if is_subquery(&part) || CallSite::of(&part).is_some() => {
                return refuse(
                    "pick's condition cannot pass the picked row to a subquery or a random function, nor both rows to \
                     one audio function; compute a value from each row, and compare those",
                );
            }
            _ => return Ok(Transformed::no(part)),
        };
        let index = known.iter().position(|known| *known == part).unwrap_or(known.len());
        if index == known.len() {
            known.push(part);
        }
        Ok(Transformed::new(ident(name(side, index)), true, TreeNodeRecursion::Jump))
    }
}

/// The column's name, if the expression stands for `picked.column`.
fn candidates_column(expr: &Expr) -> Option<&str> {
    CallSite::of(expr).filter(|site| site.function.name == "__picked")?.text("column")
}

fn uses_candidate(expr: &Expr) -> bool {
    find(expr, |part| candidates_column(part).map(drop)).is_some()
}

fn uses_current(expr: &Expr) -> bool {
    let varies = |part: &Expr| {
        matches!(part, Expr::Column(_) | Expr::OuterReferenceColumn(..))
            || is_subquery(part)
            || drawing_call(part).is_some()
    };
    find(expr, |part| varies(part).then_some(())).is_some()
}

fn is_subquery(expr: &Expr) -> bool {
    use Expr::{Exists, InSubquery, ScalarSubquery, SetComparison};
    matches!(expr, Exists(_) | InSubquery(_) | ScalarSubquery(_) | SetComparison(_))
}

fn over_table(expr: Expr) -> Result<Expr> {
    if let Some(function) = find(&expr, payload_call) {
        return refuse(format!(
            "pick's condition cannot call {function} on the picked row; store its result as a column of that table"
        ));
    }
    let to_column = |part: Expr| {
        let column = candidates_column(&part).map(ident);
        Ok(column.map_or(Transformed::no(part), Transformed::yes))
    };
    Ok(expr.transform_up(to_column)?.data)
}
