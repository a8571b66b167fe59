//! Aggregates, each in two steps: a row-wise function sums up its row as a short list of numbers,
//! and a DataFusion aggregate merges those lists.
//!
//! Only the first step reads payloads, so a build can cache it. The lists are merged one by one, so
//! the result does not depend on how rows are batched.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion::scalar::ScalarValue;
use wavefeed_tensor::Fault;

use super::{Definition, Returns, Value};

/// The second step of an aggregate. The planner calls it as `__NAME(NAME(…))`.
#[derive(Debug)]
pub(crate) struct Merge {
    /// The first step, which has the name and the documentation that users see.
    pub(crate) of: &'static Definition,
    /// Adds one row's summary to the total.
    pub(crate) add: fn(total: &mut [f64], row: &[f64]) -> Result<(), Fault>,
    /// The result as an array of one element. The total is empty if there were no rows.
    pub(crate) finish: fn(total: &[f64]) -> ArrayRef,
}

impl Returns {
    /// The type of [`Value::summary`].
    pub(crate) const SUMMARY: Self = Self::Array(|_, _| Ok(summary_type()));
}

impl Value<'_> {
    /// One row's part of an aggregate.
    pub(crate) fn summary(numbers: &[f64]) -> Self {
        Self::Array(Arc::new(one_list(numbers)))
    }
}

fn summary_type() -> DataType {
    DataType::new_list(DataType::Float64, true)
}

fn one_list(numbers: &[f64]) -> ListArray {
    ListArray::from_iter_primitive::<Float64Type, _, _>([Some(numbers.iter().copied().map(Some))])
}

impl Merge {
    pub(crate) fn udaf(&'static self) -> AggregateUDF {
        create_udaf(
            &format!("__{}", self.of.name),
            vec![summary_type()],
            Arc::new((self.finish)(&[]).data_type().clone()),
            Volatility::Immutable,
            Arc::new(move |_| Ok(Box::new(Total { merge: self, numbers: Vec::new() }))),
            Arc::new(vec![summary_type()]),
        )
    }
}

#[derive(Debug)]
struct Total {
    merge: &'static Merge,
    numbers: Vec<f64>,
}

impl Accumulator for Total {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for summary in columns[0].as_list::<i32>().iter().flatten().filter(|it| !it.is_empty()) {
            let summary = summary.as_primitive::<Float64Type>().values();
            if self.numbers.is_empty() {
                self.numbers = summary.to_vec();
            } else {
                (self.merge.add)(&mut self.numbers, summary)
                    .map_err(|fault| self.merge.of.fail(fault))?;
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::List(Arc::new(one_list(&self.numbers)))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&(self.merge.finish)(&self.numbers), 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(self.numbers.as_slice())
    }
}
