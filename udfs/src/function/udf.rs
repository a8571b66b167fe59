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
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use wavefeed_tensor::{AudioRef, Fault, TENSOR};

use super::builtin::BuiltIn;
use super::{
    Arg, Args, Arguments, Collected, Definition, Function, FunctionError, Results, Returns,
};
use crate::Context;
use crate::user::{Registered, call_in_batches};

/// A function bound to a session. It takes every parameter in order, with null for one left out.
#[derive(Clone, Debug)]
pub(crate) struct Udf {
    pub(super) function: &'static Definition,
    pub(super) user: Option<Arc<Registered>>,
    /// If set, the first argument is a reference, and the user's function gets this chain of
    /// calls on it.
    chain: Option<Arc<Expr>>,
    /// DataFusion takes calls with one name and equal arguments to be the same, so this includes
    /// the chain.
    name: Arc<str>,
    context: Arc<Context>,
    signature: Signature,
    nanoseconds: Arc<AtomicU64>,
}

impl Udf {
    pub(crate) fn new(function: &'static Definition, context: Arc<Context>) -> Self {
        // Random functions are immutable too, as the row key seeds them, so equal calls can merge.
        let signature = Signature::user_defined(Volatility::Immutable);
        let nanoseconds = context.timer(function.written_name());
        let name = function.name.into();
        Self { function, user: None, chain: None, name, nanoseconds, context, signature }
    }

    /// A user's function is marked volatile, so that DataFusion never calls it while planning.
    pub(crate) fn of_user(user: &Arc<Registered>, context: Arc<Context>) -> Self {
        let signature = Signature::user_defined(Volatility::Volatile);
        Self { user: Some(Arc::clone(user)), signature, ..Self::new(user.definition, context) }
    }

    pub(super) fn immutable(&self) -> Self {
        Self { signature: Signature::user_defined(Volatility::Immutable), ..self.clone() }
    }

    pub(super) fn with_chain(&self, chain: Expr) -> Self {
        let name = format!("{} of {chain}", self.function.name).into();
        Self { chain: Some(Arc::new(chain)), name, ..self.clone() }
    }

    /// What follows the function's name in a formula.
    pub(super) fn version(&self) -> String {
        self.user
            .as_ref()
            .map_or_else(|| BuiltIn(self.function).fingerprint(), |it| it.version.clone())
    }
}

impl Args<'_> {
    pub(super) fn check(&self) -> Result<(), Fault> {
        self.function.params().zip(&self.values).try_for_each(|(param, arg)| param.check(arg))
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.name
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
            let args = function.params().zip(given.arg_fields);
            for (param, field) in args.skip(self.chain.is_some().into()) {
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
                Returns::Declared(kind) => Ok(kind.data_type()),
                Returns::Array(data_type) => data_type(&literals, &self.context),
            }
        };
        let data_type = data_type().map_err(|fault| function.fail(fault))?;
        Ok(Arc::new(Field::new(function.name, data_type, true)))
    }

    fn invoke_with_args(&self, batch: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (context, columns, count) = (&*self.context, &*batch.args, batch.number_rows);
        if let Some(user) = &self.user {
            let (chain, timer) = (self.chain.as_deref(), &self.nanoseconds);
            let results = call_in_batches(user, chain, context, timer, columns, count)?;
            return Ok(ColumnarValue::Array(results));
        }
        let (started, returns) = (Instant::now(), batch.return_field.data_type());
        let arguments = Arguments { context, columns, count, returns, rows: Vec::new() };
        let results = BuiltIn(self.function).call(arguments);
        self.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        match results {
            Ok(Results(Collected::Column(results))) => Ok(ColumnarValue::Array(results)),
            Err(FunctionError::Reject(fault)) => Err(self.function.fail(fault).into()),
            _ => internal_err!("{} gave neither a column nor a fault", self.name()),
        }
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        self.function.name == other.function.name
            && self.signature == other.signature
            && self.chain == other.chain
            && Arc::ptr_eq(&self.context, &other.context)
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.name.hash(state);
    }
}
