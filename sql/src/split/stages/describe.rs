//! Prints a condition much as the user wrote it.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, ident};
use itertools::Itertools;
use wavefeed_udfs::CallSite;

/// The text of an expression over the rows of `input`. A call of one of our functions shows only
/// its required arguments, since planning has filled in the others.
pub(super) fn describe(expr: &Expr, input: &LogicalPlan) -> String {
    let call = |name: &str, args: Vec<&Expr>| {
        format!("{name}({})", args.iter().map(|arg| arg.human_display()).join(", "))
    };
    let shown = expr.clone().transform_up(|part| {
        let text = match (&part, CallSite::of(&part)) {
            (_, Some(site)) => {
                let params = site.function.params().filter(|it| it.required && !it.hidden);
                let args = params.filter_map(|param| site.arg(param.name));
                call(site.function.written_name(), args.collect())
            }
            (Expr::Column(column), _) => match definition(column, input) {
                Some((definition, below)) => describe(definition, below),
                None => column.name.clone(),
            },
            (Expr::Alias(alias), _) => alias.expr.human_display().to_string(),
            (Expr::Literal(value, _), _) => match value.try_as_str().flatten() {
                Some(text) => format!("'{text}'"),
                None => value.to_string(),
            },
            (Expr::ScalarFunction(field), _) if field.name() == "get_field" => {
                let names = field.args.iter().map(|arg| arg.human_display().to_string());
                names.map(|name| name.trim_matches('\'').to_owned()).join(".")
            }
            (Expr::ScalarFunction(it), _) => call(it.name(), it.args.iter().collect()),
            (Expr::AggregateFunction(it), _) => {
                call(it.func.name(), it.params.args.iter().collect())
            }
            (Expr::WindowFunction(it), _) => {
                call(it.fun.name(), it.params.args.iter().collect()) + " OVER (…)"
            }
            _ => return Ok(Transformed::no(part)),
        };
        Ok(Transformed::yes(ident(text)))
    });
    shown.as_ref().map_or(expr, |shown| &shown.data).human_display().to_string()
}

/// The aggregate or window function behind a column of `HAVING` or `QUALIFY`, with its input.
fn definition<'a>(column: &Column, plan: &'a LogicalPlan) -> Option<(&'a Expr, &'a LogicalPlan)> {
    let (functions, below) = match plan {
        LogicalPlan::Aggregate(aggregate) => (&aggregate.aggr_expr, &*aggregate.input),
        LogicalPlan::Window(window) => (&window.window_expr, &*window.input),
        _ => return None,
    };
    let first = plan.schema().fields().len() - functions.len();
    match plan.schema().maybe_index_of_column(column)?.checked_sub(first) {
        Some(index) => Some((&functions[index], below)),
        None => definition(column, below),
    }
}
