//! Adapts a [`Function`] to DataFusion's `ScalarUDFImpl`.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use rayon::prelude::*;
use wavefeed_tensor::{AudioRef, Fault, TENSOR, payloads};

use super::value::into_array;
use super::{Arg, Args, Call, Function, Reads, Returns, Value};
use crate::Context;

/// A function bound to a session. It takes every parameter in order, with null for one left out.
#[derive(Debug)]
pub(crate) struct Udf {
    pub(super) function: &'static Function,
    context: Arc<Context>,
    signature: Signature,
    nanoseconds: Arc<AtomicU64>,
}

impl Udf {
    pub(crate) fn new(function: &'static Function, context: Arc<Context>) -> Self {
        // Random functions are immutable too, as the row key seeds them, so equal calls can merge.
        let signature = Signature::user_defined(Volatility::Immutable);
        Self { function, nanoseconds: context.timer(function.written_name()), context, signature }
    }

    fn run<'a>(
        &'a self,
        columns: &'a [ColumnarValue],
        rows: usize,
    ) -> Result<Vec<Value<'a>>, Fault> {
        let function = self.function;
        let constant = |column: &'a ColumnarValue| match column {
            ColumnarValue::Scalar(value) => Arg::from_scalar(value),
            ColumnarValue::Array(_) => Arg::Varying,
        };
        let constants = Args { function, values: columns.iter().map(constant).collect() };
        constants.check()?;
        let new_call = || Call { args: constants.clone(), context: &self.context };

        let run_row = |call: &mut Call<'a>, row: usize| {
            for ((param, column), arg) in function.params().zip(columns).zip(&mut call.args.values)
            {
                if let ColumnarValue::Array(array) = column {
                    *arg = Arg::from_row(array.as_ref(), row);
                    param.check(arg)?;
                }
                if param.required && matches!(arg, Arg::Null) {
                    return Ok(Value::Null);
                }
            }
            (function.run)(call)
        };

        if function.reads_payloads() {
            // A full read verifies its checksum. A slice has none, so verify sliced inputs here.
            let partly_read = columns.iter().skip(function.reads_whole_input().into());
            for column in partly_read.filter(|column| column.data_type() == TENSOR) {
                let column = column.to_array(1).map_err(Fault::invalid)?;
                self.context.packs().check_required(payloads(&column))?;
            }
        }
        let _prefetched = match columns.first() {
            Some(ColumnarValue::Array(first)) if function.reads_whole_input() => {
                Some(self.context.packs().prefetch(payloads(first)))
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
            Reads::Payloads => self.context.parallel_rows(),
        };
        if is_parallel {
            (0..rows).into_par_iter().map_init(new_call, run_row).collect()
        } else {
            let mut call = new_call();
            (0..rows).map(|row| run_row(&mut call, row)).collect()
        }
    }
}

impl Args<'_> {
    fn check(&self) -> Result<(), Fault> {
        self.function.params().zip(&self.values).try_for_each(|(param, arg)| param.check(arg))
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Requests casts but never fails, because DataFusion would bury the error under its own
    /// advice. `return_field_from_args` refuses the wrong types instead.
    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let coerce = |(param, given): (&super::Param, &DataType)| {
            param.coerce(given).unwrap_or_else(|_| given.clone())
        };
        Ok(self.function.params().zip(given).map(coerce).collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} gives its type through return_field_from_args", self.name())
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Result<FieldRef> {
        let function = self.function;
        let data_type = || {
            for (param, field) in function.params().zip(given.arg_fields) {
                param.coerce(field.data_type())?;
            }
            let values = given
                .scalar_arguments
                .iter()
                .map(|value| value.map_or(Arg::Varying, Arg::from_scalar));
            let literals = Args { function, values: values.collect() };
            literals.check()?;
            match function.returns {
                Returns::Tensor => Ok(TENSOR),
                Returns::Audio => Ok(AudioRef::data_type()),
                Returns::Number => Ok(DataType::Float64),
                Returns::Integer => Ok(DataType::Int64),
                Returns::Boolean => Ok(DataType::Boolean),
                Returns::Array(data_type) => data_type(&literals, &self.context),
            }
        };
        let data_type = data_type().map_err(|fault| function.fail(fault))?;
        Ok(Arc::new(Field::new(function.name, data_type, true)))
    }

    fn invoke_with_args(&self, batch: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let started = Instant::now();
        let results = self
            .run(&batch.args, batch.number_rows)
            .and_then(|values| into_array(values, batch.return_field.data_type()));
        self.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        Ok(ColumnarValue::Array(results.map_err(|fault| self.function.fail(fault))?))
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        self.function.name == other.function.name && Arc::ptr_eq(&self.context, &other.context)
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.name.hash(state);
    }
}
