//! Binds a query's parameters. Each value becomes a leaf of the syntax tree, and is never parsed.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::ast::{Array, Expr, Statement, Value as Literal, ValueWithSpan};
use wavefeed_udfs::Value;

use super::syntax::number;
use super::walk::{each_expr, find_in_exprs};
use crate::error::{Result, refuse};

/// Replaces each `$name`, `$1` or `?` with its value. The n-th `?` takes the value named n.
pub(crate) fn bind(statement: &mut Statement, parameters: &[(String, Value)]) -> Result<()> {
    // The tree is not walked in the order of the text.
    let mut marks = BTreeSet::new();
    each_expr(statement, |expr| {
        if let Expr::Value(ValueWithSpan { value: Literal::Placeholder(written), span }) = expr
            && written == "?"
        {
            marks.insert(span.start);
        }
    });
    let mut unused: BTreeSet<_> = parameters.iter().map(|(name, _)| name.as_str()).collect();
    let mut replace = |expr: &mut Expr| -> Result<()> {
        match expr {
            Expr::Value(ValueWithSpan { value: Literal::Placeholder(written), span }) => {
                let name = match written.as_str() {
                    "?" => marks.range(..=span.start).count().to_string(),
                    written => written.chars().skip(1).collect(),
                };
                let Some((_, value)) = parameters.iter().find(|(given, _)| *given == name) else {
                    return refuse(format!("no value is given for the parameter ${name}"));
                };
                unused.remove(name.as_str());
                *expr = literal(value, &name)?;
            }
            // The parameter of `x IN ($list)` has been replaced by now, and stands for its items.
            Expr::InList { list, .. } => {
                if let [Expr::Nested(only)] = list.as_mut_slice()
                    && let Expr::Array(Array { elem, .. }) = only.as_mut()
                    && !parameters.is_empty()
                {
                    *list = std::mem::take(elem);
                }
            }
            _ => {}
        }
        Ok(())
    };
    find_in_exprs(statement, |expr| replace(expr).err()).map_or(Ok(()), Err)?;
    unused.first().map_or(Ok(()), |name| {
        refuse(format!("a value is given for ${name}, and the query has no such parameter"))
    })
}

fn literal(value: &Value, name: &str) -> Result<Expr> {
    let nested = |expr| Expr::Nested(Box::new(expr));
    Ok(match value {
        Value::Null => Expr::value(Literal::Null),
        Value::Boolean(flag) => Expr::value(Literal::Boolean(*flag)),
        // `ORDER BY` would take a bare number for a column's position.
        Value::Integer(integer) => nested(number(integer)),
        Value::Float(float) => nested(number(format!("{float:?}"))),
        Value::Text(text) => Expr::value(Literal::SingleQuotedString(text.clone())),
        Value::List(items) => {
            let elem = items.iter().map(|item| literal(item, name)).collect::<Result<_>>()?;
            nested(Expr::Array(Array { elem, named: false }))
        }
        Value::Tensor(_) | Value::Struct(_) | Value::Chunks(_) => {
            return refuse(format!(
                "the parameter ${name} must be a number, a boolean, text, null or a list of them"
            ));
        }
    })
}
