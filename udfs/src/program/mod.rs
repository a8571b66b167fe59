//! Row-wise expressions, compiled once and evaluated for each batch.

mod bounds;
mod cse;
mod print;
mod rows;
mod slices;
mod streaming;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;

pub use self::rows::{Failure, run_rows};
pub use self::slices::Slicer;
pub use self::streaming::Streaming;
pub(crate) use self::streaming::{calls_on_audio, with_chunks};
use crate::{Batching, CallSite, Context, FunctionRecord, Result};

/// One output column of a program.
#[derive(Debug)]
pub struct Output {
    /// Its name.
    pub name: String,
    /// Its type.
    pub data_type: DataType,
    /// The expression that it was compiled from.
    pub definition: Expr,
    /// The inputs that it depends on, in the order that `formula` numbers them.
    pub inputs: Vec<usize>,
    /// The expression in canonical form, including each function's version. Equal formulas give
    /// equal values from equal inputs.
    pub formula: String,
    /// Whether the output is an input column, unchanged.
    pub is_input: bool,
    expr: Arc<dyn PhysicalExpr>,
    /// For each [`Step`], whether this output needs it.
    needs: Vec<bool>,
}

impl Output {
    /// The calls of users' functions in its expression.
    pub fn user_calls(&self) -> Vec<CallSite<'_>> {
        let mut calls = Vec::new();
        // The closure cannot fail.
        let _ = self.definition.apply(|part| {
            calls.extend(CallSite::of(part).filter(CallSite::is_user));
            Ok(TreeNodeRecursion::Continue)
        });
        calls
    }

    /// The batch limits of the users' functions in its expression that take batches.
    pub fn batchings(&self) -> impl Iterator<Item = Batching> {
        let all = self.user_calls().into_iter().filter_map(|site| site.user_batching());
        all.filter(Batching::is_batched)
    }
}

/// A common subexpression, which is computed once per batch.
#[derive(Debug)]
struct Step {
    expr: Arc<dyn PhysicalExpr>,
    data_type: DataType,
    /// The inputs and the steps up to this one.
    schema: SchemaRef,
}

/// The part of a query that reads payloads. A row's outputs depend only on that row's inputs.
#[derive(Debug)]
pub struct Program {
    inputs: SchemaRef,
    steps: Vec<Step>,
    outputs: Vec<Output>,
    context: Arc<Context>,
}

impl Program {
    /// Compiles named expressions over the columns of `inputs`.
    pub fn compile(
        inputs: SchemaRef,
        outputs: Vec<(String, Expr)>,
        state: &SessionState,
        context: Arc<Context>,
    ) -> Result<Self> {
        let (names, whole): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        let scope = DFSchema::try_from(Arc::clone(&inputs))?;
        let streamed = whole.iter().map(|expr| CallSite::stream_arguments(expr.clone(), &scope));
        let common = cse::eliminate(streamed.collect::<Result<_, _>>()?)?;

        let mut schema = Arc::clone(&inputs);
        let compile = |expr: &Expr, schema: &SchemaRef| -> Result<_> {
            let compiled = state
                .create_physical_expr(expr.clone(), &DFSchema::try_from(Arc::clone(schema))?)?;
            Ok((compiled.data_type(schema)?, compiled))
        };
        let mut steps = Vec::new();
        for (name, step) in &common.steps {
            let (data_type, expr) = compile(step, &schema)?;
            let field = Arc::new(Field::new(name, data_type.clone(), true));
            schema = Arc::new(Schema::new(
                schema.fields().iter().cloned().chain([field]).collect::<Vec<_>>(),
            ));
            steps.push(Step { expr, data_type, schema: Arc::clone(&schema) });
        }

        let mut outputs = Vec::new();
        for ((name, whole), rest) in names.into_iter().zip(whole).zip(&common.outputs) {
            let (data_type, expr) = compile(rest, &schema)?;
            let is_input = matches!(whole, Expr::Column(_));
            let (formula, inputs) = print::formula(whole.clone(), &inputs)?;
            outputs.push(Output {
                name,
                data_type,
                definition: whole,
                inputs,
                formula,
                is_input,
                expr,
                needs: common.needs(rest),
            });
        }
        Ok(Self { inputs, steps, outputs, context })
    }

    /// The input columns.
    pub fn inputs(&self) -> &SchemaRef {
        &self.inputs
    }

    /// The output columns.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The state that the program's functions share.
    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// The records of the users' functions that the program calls, in the order of their names.
    pub fn user_functions(&self) -> Vec<FunctionRecord> {
        let calls = self.outputs.iter().flat_map(Output::user_calls);
        let names: BTreeSet<_> = calls.map(|site| site.function.name).collect();
        names.into_iter().filter_map(|name| self.context.functions().record(name)).collect()
    }

    /// Computes only the outputs at the indices in `wanted`, and the steps that they need.
    pub fn run(&self, inputs: &RecordBatch, wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        let rows = inputs.num_rows();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let mut batch = inputs.clone();
        for (index, step) in self.steps.iter().enumerate() {
            let values = match wanted.iter().any(|&output| self.outputs[output].needs[index]) {
                true => step.expr.evaluate(&batch)?.into_array(rows)?,
                false => new_null_array(&step.data_type, rows),
            };
            let (_, mut columns, _) = batch.into_parts();
            columns.push(values);
            batch = RecordBatch::try_new_with_options(Arc::clone(&step.schema), columns, &options)
                .map_err(DataFusionError::from)?;
        }
        wanted
            .iter()
            .map(|&output| Ok(self.outputs[output].expr.evaluate(&batch)?.into_array(rows)?))
            .collect()
    }
}
