//! An upper bound on each row's length in a batch, for `batch_seconds`.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Float64Type;
use indexmap::IndexSet;
use itertools::Itertools;
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::{Context, Program};

use super::Part;
use crate::FeedOptions;
use crate::error::{Result, refuse};
use crate::sampler::LayoutVersion;

/// If `length` is at most this many seconds below a row's computed bound, the difference is taken
/// to be rounding to whole frames, and the bound is used instead.
const ROUNDING: f64 = 0.1;

/// Stands for a null among the index's numbers. It is a NaN that no arithmetic gives.
pub(super) const NULL: f64 = f64::from_bits(u64::MAX);

/// One of the index's numbers, or `None` for a null.
pub(crate) fn number(stored: f64) -> Option<f64> {
    (stored.to_bits() != NULL.to_bits()).then_some(stored)
}

/// Each row's seconds. Many rows are equally long, so a row has only the position of its value.
#[derive(Clone, Debug)]
pub(crate) struct Lengths {
    /// The distinct [numbers](number), in order of first appearance.
    pub(crate) values: ScalarBuffer<f64>,
    pub(crate) of_rows: ScalarBuffer<u32>,
}

/// Finds [`Lengths`] a part at a time.
#[derive(Debug)]
pub(crate) struct LengthScan<'a> {
    program: &'a Program,
    uses_option: bool,
    uses_bounds: bool,
    values: IndexSet<u64, foldhash::fast::RandomState>,
    of_rows: Vec<u32>,
}

impl<'a> LengthScan<'a> {
    pub(crate) fn new(program: &'a Program, options: &FeedOptions, version: LayoutVersion) -> Self {
        let outputs_tensors = program.outputs().iter().any(|output| output.data_type == TENSOR);
        Self {
            program,
            uses_option: options.length.is_some(),
            uses_bounds: outputs_tensors && version == LayoutVersion::V2,
            values: IndexSet::default(),
            of_rows: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, part: &Part) -> Result<()> {
        for seconds in self.longest_seconds(part)? {
            let (position, _) = self.values.insert_full(seconds.unwrap_or(NULL).to_bits());
            self.of_rows.push(position as u32);
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Lengths {
        let values = self.values.into_iter().map(f64::from_bits).collect();
        Lengths { values, of_rows: self.of_rows.into() }
    }

    fn longest_seconds(&self, part: &Part) -> Result<Vec<Option<f64>>> {
        let given = part.column(part.columns.length).filter(|_| self.uses_option);
        let bounds = self.uses_bounds.then(|| part.longest_outputs(self.program)).transpose()?;
        match (given.map(|given| given.as_primitive::<Float64Type>()), bounds) {
            (Some(given), Some(bounds)) => {
                let round = |(given, bound): (Option<f64>, Option<f64>)| {
                    let given = given?;
                    let is_close = |bound: &f64| (given..=given + ROUNDING).contains(bound);
                    Some(bound.filter(is_close).unwrap_or(given))
                };
                Ok(given.iter().zip(bounds).map(round).collect())
            }
            (Some(given), None) => Ok(given.iter().collect()),
            (None, Some(bounds)) => Ok(bounds),
            (None, None) => part.longest_inputs(self.program.context()),
        }
    }
}

impl Part {
    /// An upper bound on the seconds of each row's longest tensor output.
    pub(crate) fn longest_outputs(&self, program: &Program) -> Result<Vec<Option<f64>>> {
        let count = RecordBatchOptions::new().with_row_count(Some(self.len()));
        let schema = Arc::clone(program.inputs());
        let inputs = RecordBatch::try_new_with_options(schema, self.inputs().to_vec(), &count)?;
        Ok(program.longest_outputs(&inputs))
    }

    /// The seconds of each row's longest input.
    pub(crate) fn longest_inputs(&self, context: &Context) -> Result<Vec<Option<f64>>> {
        let formats: Vec<_> = self.input_formats(context).collect();
        if formats.is_empty() {
            return refuse(
                "batch_seconds needs audio among the query's columns, or `length` to say each row's seconds",
            );
        }
        let longest = |row| {
            let formats = formats.iter().filter_map(|format| format(row).transpose());
            formats.process_results(|all| all.map(|format| format.seconds()).reduce(f64::max))
        };
        (0..self.len()).map(longest).collect()
    }
}
