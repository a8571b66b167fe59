//! Makes `array_agg(DISTINCT …)` and `string_agg(DISTINCT …)` list values in first-seen order.
//!
//! DataFusion lists them in the order of a hash set, whose seed differs in each process.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, LogicalPlan, Signature,
    WindowFunctionDefinition,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::scalar::ScalarValue;

#[derive(Debug)]
pub(super) struct KeepFirstSeen;

impl AnalyzerRule for KeepFirstSeen {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |node: LogicalPlan| match node {
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
                node.map_expressions(|expr| expr.transform_up(|part| Ok(replace(part))))
            }
            other => Ok(Transformed::no(other)),
        };
        Ok(plan.transform_up_with_subqueries(rewrite)?.data)
    }

    fn name(&self) -> &str {
        "keep_first_seen"
    }
}

fn replace(mut expr: Expr) -> Transformed<Expr> {
    let function = match &mut expr {
        Expr::AggregateFunction(call)
            if call.params.distinct && call.params.order_by.is_empty() =>
        {
            Some(&mut call.func)
        }
        Expr::WindowFunction(call) if call.params.distinct => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => Some(function),
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    };
    match function.filter(|function| matches!(function.name(), "array_agg" | "string_agg")) {
        Some(function) => {
            *function = Arc::new(FirstSeen(Arc::clone(function)).into());
            Transformed::yes(expr)
        }
        None => Transformed::no(expr),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FirstSeen(Arc<AggregateUDF>);

impl AggregateUDFImpl for FirstSeen {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        self.0.return_type(args)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let plain = self.0.accumulator(AccumulatorArgs { is_distinct: false, ..args.clone() })?;
        // The optimiser may have turned the `DISTINCT` into a `GROUP BY`.
        if !args.is_distinct {
            return Ok(plain);
        }
        let data_type = args.expr_fields[0].data_type().clone();
        Ok(Box::new(Deduplicated { plain, data_type, seen: HashSet::new(), values: Vec::new() }))
    }
}

/// Passes each value on to an accumulator once.
#[derive(Debug)]
struct Deduplicated {
    plain: Box<dyn Accumulator>,
    data_type: DataType,
    seen: HashSet<ScalarValue>,
    values: Vec<ScalarValue>,
}

impl Accumulator for Deduplicated {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for row in 0..columns[0].len() {
            let value = ScalarValue::try_from_array(&columns[0], row)?.compacted();
            if self.seen.insert(value.clone()) {
                self.plain.update_batch(&[value.to_array()?])?;
                self.values.push(value);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|list| self.update_batch(&[list]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::List(ScalarValue::new_list(&self.values, &self.data_type, true))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.plain.evaluate()
    }

    fn size(&self) -> usize {
        self.plain.size() + 2 * self.values.capacity() * size_of::<ScalarValue>()
    }
}
