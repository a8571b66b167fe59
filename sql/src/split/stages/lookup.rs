//! The functions that give a stage's results to the rest of its recipe.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use foldhash::HashSet;
use wavefeed_files::locked;
use wavefeed_spool::{Key, SpoolMap};
use wavefeed_store::hash_rows;
use xxhash_rust::xxh3::xxh3_128;

/// What a stage has computed, by the hash of each row of arguments.
#[derive(Debug, Default)]
pub(super) struct Results {
    /// The values of each of the stage's calls.
    values: Vec<SpoolMap>,
    /// The arguments that have no values.
    lacking: HashSet<Key>,
}

/// What the lookups of one stage share.
#[derive(Debug)]
pub(super) struct Table {
    /// The stage's position in its recipe.
    pub(super) stage: usize,
    pub(super) arguments: SchemaRef,
    pub(super) results: Mutex<Results>,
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

    /// A hash of each row of the arguments, which are the first of these columns.
    pub(super) fn hashes(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<Key>> {
        let mut hashes = vec![xxh3_128(&[]).to_le_bytes(); rows];
        for column in self.as_planned(columns)? {
            for (all, own) in hashes.iter_mut().zip(hash_rows(&column)?) {
                *all = xxh3_128([*all, own.to_le_bytes()].as_flattened()).to_le_bytes();
            }
        }
        Ok(hashes)
    }

    /// See [`StagePlan::add_values`](super::StagePlan::add_values).
    pub(super) fn add(&self, hashes: &[Key], known: &[u32], values: &[ArrayRef]) -> Result<()> {
        let results = &mut *locked(&self.results);
        results.values.resize_with(values.len(), SpoolMap::default);
        for (map, values) in results.values.iter_mut().zip(values) {
            map.insert(known.iter().map(|&row| Some(hashes[row as usize])), values)?;
        }
        let has_values = |hash: &&Key| results.values.iter().all(|map| map.contains(hash));
        results.lacking.extend(hashes.iter().filter(|hash| !has_values(hash)));
        Ok(())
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
        let columns = batch.args.into_iter().map(|column| column.into_array(rows));
        let hashes = self.table.hashes(&columns.collect::<Result<Vec<_>>>()?, rows)?;
        let results = locked(&self.table.results);
        Ok(ColumnarValue::Array(match self.call {
            Some(call) => results.values[call].get(&hashes, &self.returns)?.0,
            None => {
                let lacking = hashes.iter().map(|hash| Some(results.lacking.contains(hash)));
                Arc::new(BooleanArray::from_iter(lacking))
            }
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
