use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{PartitionEvaluator, Volatility, WindowUDF, create_udwf};
use wavefeed_tensor::Fault;

use crate::function::{Arg, Call, Definition, Group, Param, Reads, Returns, Value};

/// Gives the fraction of a group that a row fills. The syntax pass wraps each call in the window
/// function of [`window_udf`], which numbers the groups.
pub(super) static BIN_PACK: Definition = Definition {
    name: "bin_pack",
    group: Group::Split,
    doc: "A window function that numbers groups of consecutive rows from 0, so that each group \
          fits in `seconds` once it is concatenated. A row begins a new group if it does not fit \
          in the current one. Lengths come from headers, and are rounded up to 20 ms so that \
          resampling cannot take a group over the limit. A row that is too long alone is an \
          error, and one without audio has a group of its own. See \
          [Cutting and joining](cutting.md#packing).",
    example: "bin_pack(audio, 30, gap => 0.2) OVER (ORDER BY id)",
    params: &[
        Param::tensor_or_audio("x", "The row's audio."),
        Param::number("seconds", 0.02, 1e6, "The greatest length of a group."),
        Param::number("gap", 0.0, 1e6, "The `gap` that `concatenate` will get.")
            .or(Arg::Number(0.0)),
    ],
    returns: Returns::Number,
    reads: Reads::Headers,
    run,
    ..Definition::TRANSFORM
};

/// A step is a whole number of samples at every usual rate, including 22,050 Hz.
const STEPS_PER_SECOND: f64 = 50.0;

/// In steps: far less than one sample, and far more than a rounding error.
const STEP_TOLERANCE: f64 = 1e-6;

/// As a fraction of a group: less than one step, and more than the rounding error of a sum.
const FILL_TOLERANCE: f64 = 1e-9;

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let Some(format) = call.format("x")? else { return Ok(Value::Null) };
    if !format.has_time() {
        return Err(Fault::invalid(format!("{format} has no time axis")));
    }
    let steps = |seconds: f64| (seconds * STEPS_PER_SECOND - STEP_TOLERANCE).ceil();
    let (own, limit): (f64, f64) = (format.seconds(), call.get("seconds"));
    if own > limit {
        let name = call.audio("x")?.map_or(format.to_string(), |audio| audio.describe());
        return Err(Fault::invalid(format!(
            "{name} is {own} s long, which alone is more than {limit} s; leave such rows out with WHERE, or cut them first"
        )));
    }
    // A group has one gap fewer than rows, so each row takes a gap and the group has room for one.
    let (room, gap) = ((limit * STEPS_PER_SECOND + STEP_TOLERANCE).floor(), steps(call.get("gap")));
    Ok(Value::Number((steps(own) + gap) / (room + gap)))
}

/// The window function around each call of `bin_pack`.
pub fn window_udf() -> WindowUDF {
    let evaluator = Arc::new(|| Ok(Box::new(NextFit) as _));
    let numbers = Arc::new(DataType::Int64);
    create_udwf("__next_fit", DataType::Float64, numbers, Volatility::Immutable, evaluator)
}

#[derive(Debug)]
struct NextFit;

impl PartitionEvaluator for NextFit {
    fn evaluate_all(&mut self, values: &[ArrayRef], _: usize) -> EngineResult<ArrayRef> {
        let (mut group, mut filled) = (-1, f64::INFINITY);
        let groups = values[0].as_primitive::<Float64Type>().iter().map(|fraction| {
            let fraction = fraction.unwrap_or(f64::INFINITY);
            filled += fraction;
            if filled > 1.0 + FILL_TOLERANCE {
                (group, filled) = (group + 1, fraction);
            }
            group
        });
        Ok(Arc::new(Int64Array::from_iter_values(groups)))
    }
}
