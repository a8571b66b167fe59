//! The functions that give a stage's results to the rest of its recipe.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use foldhash::HashMap;
use wavefeed_store::hash_rows;
use xxhash_rust::xxh3::xxh3_128;

/// What a stage has computed.
#[derive(Debug)]
pub(super) struct Results {
    /// For the hash of each row of arguments, its position in `values`, or `None` if it has none.
    pub(super) positions: HashMap<u128, Option<u32>>,
    /// A column for each of the stage's calls.
    pub(super) values: Vec<ArrayRef>,
}

/// What the lookups of one stage share.
#[derive(Debug)]
pub(super) struct Table {
    /// The stage's position in its recipe.
    pub(super) stage: usize,
    pub(super) arguments: SchemaRef,
    /// Set when the stage has run.
    pub(super) results: OnceLock<Results>,
}

impl Table {
    /// Looks up the value of one of the stage's calls. It is null for arguments that the stage did
    /// not see, which the optimiser may pass before another condition drops their row.
    pub(super) fn value(self: &Arc<Self>, call: usize, returns: DataType, args: &[Expr]) -> Expr {
        self.call(format!("__stage_{}_{call}", self.stage), Some(call), returns, args)
    }

    /// Whether the stage saw these arguments and has no values for them.
    pub(super) fn lacks(self: &Arc<Self>, args: &[Expr]) -> Expr {
        self.call(format!("__stage_{}_lacks", self.stage), None, DataType::Boolean, args)
    }

    /// The arguments in their planned types, since the optimiser may choose another string type.
    pub(super) fn as_planned(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let fields = self.arguments.fields().iter();
        fields.zip(columns).map(|(field, column)| Ok(cast(column, field.data_type())?)).collect()
    }

    fn call(
        self: &Arc<Self>,
        name: String,
        call: Option<usize>,
        returns: DataType,
        args: &[Expr],
    ) -> Expr {
        let signature = Signature::variadic_any(Volatility::Immutable);
        let lookup = Lookup { name, table: Arc::clone(self), call, returns, signature };
        // DataFusion refuses a call with no arguments.
        let args = args.iter().cloned().chain(args.is_empty().then(|| lit(true)));
        ScalarUDF::from(lookup).call(args.collect())
    }
}

/// A hash of each row of these columns.
pub(super) fn hash_arguments(columns: &[ArrayRef], rows: usize) -> Result<Vec<u128>> {
    let mut hashes = vec![0; rows];
    for column in columns {
        for (all, own) in hashes.iter_mut().zip(hash_rows(column)?) {
            *all = xxh3_128([u128::to_le_bytes(*all), own.to_le_bytes()].as_flattened());
        }
    }
    Ok(hashes)
}

pub(in crate::split) fn is_lookup(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().downcast_ref::<Lookup>().is_some())
}

#[derive(Debug)]
struct Lookup {
    name: String,
    table: Arc<Table>,
    /// `None` for [`Table::lacks`].
    call: Option<usize>,
    returns: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Lookup {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, batch: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = batch.number_rows;
        let results = self.table.results.get();
        let results = results.ok_or_else(|| internal_datafusion_err!("a stage has yet to run"))?;
        let columns = batch.args.into_iter().map(|column| column.into_array(rows));
        let columns = self.table.as_planned(&columns.collect::<Result<Vec<_>>>()?)?;
        let hashes = hash_arguments(&columns, rows)?;
        let found = hashes.iter().map(|hash| results.positions.get(hash).copied());
        Ok(ColumnarValue::Array(match self.call {
            Some(call) => {
                let positions: UInt32Array = found.map(Option::flatten).collect();
                take(&results.values[call], &positions, None)?
            }
            None => Arc::new(found.map(|it| Some(it == Some(None))).collect::<BooleanArray>()),
        }))
    }
}

impl PartialEq for Lookup {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table, &other.table) && self.call == other.call
    }
}

impl Eq for Lookup {}

impl Hash for Lookup {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
