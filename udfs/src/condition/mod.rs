//! Draws one of the rows of a table that meet a pick's condition for the current row.
//!
//! Comparisons between the two rows narrow the search by an index, and the whole condition is then
//! tested on each row that is drawn. Every row that meets it is equally likely.

mod comparisons;
mod index;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use rand::Rng;
use wavefeed_files::locked;

use self::comparisons::Comparisons;
use self::index::Index;
use crate::OwnRows;

/// The numbers of the stable draws that are tested together. The first is usually accepted.
const STABLE_DRAWS: [std::ops::Range<u64>; 2] = [0..2, 2..16];

/// After this many further draws fail, every row that the index allows is tested.
const NARROWED_DRAWS: usize = 64;

/// The rows of the table that a pick chooses from, sorted by id.
#[derive(Debug)]
pub struct Candidates {
    /// The picked column.
    pub values: ArrayRef,
    /// A hash of each row's id.
    pub ids: UInt64Array,
    /// The rows that meet the part of the condition that does not depend on the current row.
    pub eligible: Vec<u32>,
    /// The values that the rest of the condition takes from a candidate.
    pub columns: RecordBatch,
}

/// A compiled condition, with the candidates that it is tested on.
#[derive(Debug)]
pub struct Condition {
    pub(crate) candidates: Candidates,
    /// The values that the test takes from the current row.
    current: SchemaRef,
    /// The candidates' columns, and then the current row's.
    both: SchemaRef,
    test: Arc<dyn PhysicalExpr>,
    comparisons: Comparisons,
    /// By the key of the table's [`OwnRows`], if it is the query's own.
    indices: Mutex<BTreeMap<Option<u64>, Arc<Index>>>,
}

/// Where a row may pick from the query's own table.
pub(crate) struct Place<'a> {
    pub(crate) key: u64,
    pub(crate) table: &'a OwnRows,
    pub(crate) group: u32,
    /// The table's rows that the current row came from.
    pub(crate) rows: Vec<usize>,
}

impl Condition {
    /// Compiles `test`, an expression over the columns of `candidates` and of `current`.
    pub fn new(
        candidates: Candidates,
        current: SchemaRef,
        test: Expr,
        state: &SessionState,
    ) -> Result<Self> {
        let fields = candidates.columns.schema_ref().fields().iter().chain(current.fields());
        let both = Arc::new(Schema::new(Vec::from_iter(fields.cloned())));
        let scope = Arc::new(DFSchema::try_from(Arc::clone(&both))?);
        let simplifier =
            ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::clone(&scope)).build());
        let test = simplifier.simplify(simplifier.coerce(test, &scope)?)?;
        let comparisons = Comparisons::new(&test, &candidates.columns, &current, state)?;
        let test = state.create_physical_expr(test, &scope)?;
        Ok(Self { candidates, current, both, test, comparisons, indices: Mutex::default() })
    }

    /// Draws a candidate for the row whose values are `current`, or `None` if there is none.
    pub(crate) fn draw(
        &self,
        current: &[ArrayRef],
        place: Option<&Place<'_>>,
        rng: &mut impl Rng,
    ) -> Result<Option<usize>> {
        // The optimiser may give another string type than the logical plan declared.
        let typed = current.iter().zip(self.current.fields());
        let typed = typed.map(|(value, field)| arrow::compute::cast(value, field.data_type()));
        let current = batch(&self.current, typed.collect::<Result<_, _>>()?, 1)?;
        let Some(wanted) = self.comparisons.of_current(&current)? else { return Ok(None) };
        let index = self.index(place);
        let bucket = index.bucket(place.map_or(0, |place| place.group), wanted.key);
        if bucket.is_empty() {
            return Ok(None);
        }
        let accepted = |mut rows: Vec<u32>| {
            rows.retain(|&row| place.is_none_or(|place| !place.rows.contains(&(row as usize))));
            self.accepted(rows, &current)
        };

        let seed: u64 = rng.random();
        for draws in STABLE_DRAWS {
            let drawn =
                draws.map(|draw| index.draw_stably(bucket.clone(), seed.wrapping_add(draw)));
            if let Some(&row) = accepted(drawn.collect())?.first() {
                return Ok(Some(row as usize));
            }
        }
        let allowed = index.narrow(bucket, &self.comparisons, &wanted);
        let count = allowed.count();
        if count > NARROWED_DRAWS {
            let drawn = (0..NARROWED_DRAWS).map(|_| allowed.nth(rng.random_range(0..count)));
            if let Some(&row) = accepted(drawn.flatten().collect())?.first() {
                return Ok(Some(row as usize));
            }
        }
        let all = accepted(allowed.all())?;
        Ok((!all.is_empty()).then(|| all[rng.random_range(0..all.len())] as usize))
    }

    fn index(&self, place: Option<&Place<'_>>) -> Arc<Index> {
        let build = || {
            let group = |row| place.map_or(0, |place| place.table.group_of(row));
            Arc::new(Index::new(&self.candidates, &self.comparisons, group))
        };
        Arc::clone(locked(&self.indices).entry(place.map(|place| place.key)).or_insert_with(build))
    }

    /// The rows that pass the test, in their order.
    fn accepted(&self, rows: Vec<u32>, current: &RecordBatch) -> Result<Vec<u32>> {
        let (count, rows) = (rows.len(), UInt32Array::from(rows));
        let mut columns = take_arrays(self.candidates.columns.columns(), &rows, None)?;
        columns.extend(take_arrays(current.columns(), &UInt32Array::from(vec![0; count]), None)?);
        let passed = self.test.evaluate(&batch(&self.both, columns, count)?)?.into_array(count)?;
        let passed = passed.as_boolean_opt().into_iter().flatten();
        let rows = rows.values().iter().zip(passed).filter(|(_, passed)| *passed == Some(true));
        Ok(rows.map(|(row, _)| *row).collect())
    }
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let count = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &count)?)
}
