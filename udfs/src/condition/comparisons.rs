//! The terms of a condition that compare a value of the candidate with one of the current row.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{OwnedRow, RowConverter, Rows, SortField};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_expr::PhysicalExpr;
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Debug, Default)]
pub(super) struct Comparisons {
    /// Those with `=`, one for each term.
    equal: Vec<Compared>,
    /// The others, one for each expression of the candidate.
    pub(super) ordered: Vec<Compared>,
}

/// One expression of the candidate, and what it is compared with.
#[derive(Debug)]
pub(super) struct Compared {
    expr: Expr,
    converter: RowConverter,
    /// Each candidate's value, as bytes that sort like the value.
    pub(super) values: Rows,
    nulls: Option<NullBuffer>,
    /// The operators, with the candidate on their left, and the expressions on their right.
    with: Vec<(Operator, Arc<dyn PhysicalExpr>)>,
}

/// What the comparisons ask of a candidate, for one current row.
pub(super) struct Wanted {
    /// As [`Comparisons::key`] gives.
    pub(super) key: u64,
    /// For each of [`Comparisons::ordered`].
    pub(super) limits: Vec<Vec<(Operator, OwnedRow)>>,
}

impl Comparisons {
    pub(super) fn new(
        test: &Expr,
        candidates: &RecordBatch,
        current: &SchemaRef,
        state: &SessionState,
    ) -> Result<Self> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let is_over = |expr: &Expr, schema: &Schema| {
            expr.column_refs().iter().all(|column| schema.index_of(&column.name).is_ok())
        };
        let compile = |expr: &Expr, schema: &SchemaRef| {
            state.create_physical_expr(expr.clone(), &DFSchema::try_from(Arc::clone(schema))?)
        };
        let mut all = Self::default();
        for term in split_conjunction(test) {
            let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { continue };
            let mut ways = [(left, Some(*op), right), (right, op.swap(), left)].into_iter();
            let way = ways.find(|(theirs, _, ours)| {
                is_over(theirs, candidates.schema_ref()) && is_over(ours, current)
            });
            let Some((theirs, Some(op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq)), ours)) = way else {
                continue;
            };
            let with = (op, compile(ours, current)?);
            let list = if op == Eq { &mut all.equal } else { &mut all.ordered };
            if let Some(known) = list.iter_mut().find(|known| op != Eq && known.expr == **theirs) {
                known.with.push(with);
                continue;
            }
            let values = compile(theirs, candidates.schema_ref())?.evaluate(candidates)?;
            let values = values.into_array(candidates.num_rows())?;
            let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
            list.push(Compared {
                expr: theirs.as_ref().clone(),
                nulls: values.logical_nulls(),
                values: converter.convert_columns(&[values])?,
                converter,
                with: vec![with],
            });
        }
        Ok(all)
    }

    /// A hash of a candidate's values that must be equal, or `None` if any compared value is null.
    pub(super) fn key(&self, row: usize) -> Option<u64> {
        let mut nulls = self.equal.iter().chain(&self.ordered).filter_map(|it| it.nulls.as_ref());
        let values = self.equal.iter().map(|compared| compared.values.row(row).data());
        nulls.all(|nulls| nulls.is_valid(row)).then(|| hash(values))
    }

    /// `None` if a compared value of the current row is null, so that no candidate can pass.
    pub(super) fn of_current(&self, current: &RecordBatch) -> Result<Option<Wanted>> {
        let mut limits = Vec::new();
        for compared in self.equal.iter().chain(&self.ordered) {
            let mut own = Vec::new();
            for (op, expr) in &compared.with {
                let value = expr.evaluate(current)?.into_array(1)?;
                if value.logical_null_count() > 0 {
                    return Ok(None);
                }
                own.push((*op, compared.converter.convert_columns(&[value])?.row(0).owned()));
            }
            limits.push(own);
        }
        let ordered = limits.split_off(self.equal.len());
        let key = hash(limits.iter().flatten().map(|(_, value)| value.row().data()));
        Ok(Some(Wanted { key, limits: ordered }))
    }
}

fn hash<'a>(values: impl Iterator<Item = &'a [u8]>) -> u64 {
    values.fold(0, |hash, value| xxh3_64_with_seed(value, hash))
}
