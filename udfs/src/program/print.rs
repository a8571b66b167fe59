//! Our own print of an expression, which cells' keys hash.
//!
//! It leaves out the names of inputs, the order of arguments, and any argument that repeats a
//! default, so that respelling a recipe or adding a parameter to a function recomputes nothing.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ident};
use datafusion::scalar::ScalarValue;

use crate::Site;

/// The print of an expression, and the inputs that it numbers.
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

/// Types that hold the same values in other layouts are one kind.
fn kind(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "text".into(),
        audio if wavefeed_tensor::AudioRef::is_type(audio) => "audio".into(),
        other => other.to_string(),
    }
}

fn print(expr: &Expr) -> Result<String> {
    if let Some(site) = Site::of(expr) {
        let mut args = Vec::new();
        for (param, arg) in site.telling_args() {
            // Our functions take 2 and 2.0 alike; SQL's own arithmetic does not.
            let value = match arg.as_literal() {
                Some(ScalarValue::Int64(Some(number))) => number.to_string(),
                Some(ScalarValue::Float64(Some(number))) => number.to_string(),
                _ => print(arg)?,
            };
            args.push(format!("{}={value}", param.name));
        }
        args.sort();
        return Ok(format!("{}@{}({})", site.function.name, site.function.version, args.join(",")));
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
        // DataFusion's print says the rest. Should it change, cells are recomputed, never stale.
        other => other.to_string(),
    };
    let mut children = Vec::new();
    expr.apply_children(|child| {
        children.push(print(child)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(format!("{head}({})", children.join(",")))
}
