//! Runs a built-in function's kernel on each row of a batch.

use datafusion::logical_expr::ColumnarValue;
use rayon::prelude::*;
use wavefeed_tensor::{Fault, TENSOR, payloads};

use super::value::into_array;
use super::{
    Arg, Args, Arguments, Batching, Call, Collected, Definition, Function, FunctionError, Reads,
    Results, Value,
};
use crate::{Context, Signature};

/// The [`Function`] of a built-in definition.
#[derive(Debug)]
pub(super) struct BuiltIn(pub(super) &'static Definition);

impl Function for BuiltIn {
    fn signature(&self) -> Signature {
        Signature(self.0)
    }

    fn fingerprint(&self) -> String {
        self.0.version.to_string()
    }

    fn batching(&self) -> Batching {
        Batching { concurrent: true, ..Batching::default() }
    }

    fn call(&self, batch: Arguments<'_>) -> Result<Results, FunctionError> {
        let values = self.run(batch.context, batch.columns, batch.count)?;
        Ok(Results(Collected::Column(into_array(values, batch.returns)?)))
    }
}

impl BuiltIn {
    fn run<'a>(
        &self,
        context: &'a Context,
        columns: &'a [ColumnarValue],
        rows: usize,
    ) -> Result<Vec<Value<'a>>, Fault> {
        let function = self.0;
        let constant = |column: &'a ColumnarValue| match column {
            ColumnarValue::Scalar(value) => Arg::from_scalar(value),
            ColumnarValue::Array(_) => Arg::Varying,
        };
        let constants = Args { function, values: columns.iter().map(constant).collect() };
        constants.check()?;
        let new_call = || Call::new(constants.clone(), context);

        let run_row = |call: &mut Call<'a>, row: usize| {
            for ((param, column), arg) in function.params().zip(columns).zip(&mut call.args.values)
            {
                if let ColumnarValue::Array(array) = column {
                    *arg = Arg::from_row(array.as_ref(), row);
                    param.check(arg)?;
                }
                if matches!(arg, Arg::Null) && param.passes_on_null(column) {
                    return Ok(Value::Null);
                }
            }
            (function.run)(call)
        };

        if function.reads_payloads() {
            // A slice is checked only by its own blocks, and in format 1 not at all.
            let partly_read = columns.iter().skip(function.reads_whole_input().into());
            for column in partly_read.filter(|column| column.data_type() == TENSOR) {
                let column = column.to_array(1).map_err(Fault::invalid)?;
                context.packs().check_required(payloads(&column))?;
            }
        }
        let _prefetched = match columns.first() {
            Some(ColumnarValue::Array(first)) if function.reads_whole_input() => {
                Some(context.packs().prefetch(payloads(first)))
            }
            _ => None,
        };
        let opens_files = || {
            function
                .params()
                .zip(columns)
                .any(|(param, column)| param.takes_paths() && column.data_type() != TENSOR)
        };
        let is_parallel = match function.reads {
            Reads::Headers => rows > 64 && opens_files(),
            Reads::Payloads => context.parallel_rows(),
        };
        if is_parallel {
            (0..rows).into_par_iter().map_init(new_call, run_row).collect()
        } else {
            let mut call = new_call();
            (0..rows).map(|row| run_row(&mut call, row)).collect()
        }
    }
}
