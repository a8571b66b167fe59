//! Prints an expression as a formula: the canonical text that is hashed into cell keys.
//!
//! A formula omits input names, argument order, and any argument that equals its default, so an
//! equivalent rewrite of a recipe, or a new function parameter, recomputes nothing.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ident};
use datafusion::scalar::ScalarValue;
use wavefeed_tensor::{AudioRef, holds_leaves};

use crate::CallSite;

/// An expression's formula, and its input indices in the order that the formula numbers them.
pub(super) fn formula(expr: Expr, schema: &Schema) -> Result<(String, Vec<usize>)> {
    let mut inputs = Vec::new();
    let numbered = expr.transform_down(|expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let input = schema.index_of(&column.name)?;
        if !inputs.contains(&input) {
            inputs.push(input);
        }
        let number = inputs.iter().take_while(|&&known| known != input).count();
        Ok(Transformed::yes(ident(format!("${number}:{}", kind(schema.field(input).data_type())))))
    })?;
    Ok((print(&numbered.data)?, inputs))
}

/// A type's name in a formula. Types that differ only in memory layout get the same name.
fn kind(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "text".into(),
        audio if AudioRef::is_type(audio) => "audio".into(),
        DataType::List(item) | DataType::LargeList(item) if holds_leaves(data_type) => {
            format!("[{}]", kind(item.data_type()))
        }
        DataType::Struct(fields) if holds_leaves(data_type) => {
            let fields =
                fields.iter().map(|it| format!("{:?}:{}", it.name(), kind(it.data_type())));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        other => other.to_string(),
    }
}

fn print(expr: &Expr) -> Result<String> {
    if let Some(site) = CallSite::of(expr) {
        let mut args = Vec::new();
        for (param, arg) in site.non_default_args() {
            // wavefeed's functions treat 2 and 2.0 alike, but SQL arithmetic does not.
            let value = match arg.as_literal() {
                Some(ScalarValue::Int64(Some(number))) => number.to_string(),
                Some(ScalarValue::Float64(Some(number))) => number.to_string(),
                _ => print(arg)?,
            };
            args.push(format!("{}={value}", param.name));
        }
        args.sort();
        return Ok(format!("{}@{}({})", site.function.name, site.version(), args.join(",")));
    }
    let head = match expr {
        Expr::Column(column) => return Ok(column.name.clone()),
        Expr::Literal(value, _) => match value.try_as_str() {
            Some(text) => return Ok(format!("{text:?}")),
            None => return Ok(format!("{value:?}")),
        },
        Expr::ScalarFunction(call) => call.name().to_owned(),
        Expr::BinaryExpr(binary) => binary.op.to_string(),
        Expr::Case(case) => format!("case:{}:{}", case.expr.is_some(), case.else_expr.is_some()),
        // Fall back to DataFusion's text. If that changes, cells are recomputed, never left stale.
        other => {
            let released = other.clone().transform_up(|part| {
                let call = CallSite::of(&part).map(|site| site.as_first_released());
                Ok(call.map_or(Transformed::no(part), Transformed::yes))
            });
            released?.data.to_string()
        }
    };
    let mut children = Vec::new();
    expr.apply_children(|child| {
        children.push(print(child)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(format!("{head}({})", children.join(",")))
}
