use rand::Rng;
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Draws, Group, Param, Reads, Returns, Value};

pub(super) static UNIFORM: Definition = Definition {
    name: "uniform",
    group: Group::Random,
    doc: "A random number, uniformly distributed from `lo` to `hi`.",
    example: "uniform(0.9, 1.1)",
    params: &[
        Param::number("lo", f64::MIN, f64::MAX, "The lower bound."),
        Param::number("hi", f64::MIN, f64::MAX, "The upper bound."),
    ],
    returns: Returns::Number,
    reads: Reads::Headers,
    draws: Draws::Always,
    run: |call| {
        let ((lo, hi), fraction) = (bounds(call)?, call.rng()?.random::<f64>());
        Ok(Value::Number((lo * (1.0 - fraction) + hi * fraction).clamp(lo, hi)))
    },
    ..Definition::TRANSFORM
};

pub(super) fn bounds(call: &Call<'_>) -> Result<(f64, f64), Fault> {
    match (call.get("lo"), call.get("hi")) {
        (lo, hi) if lo <= hi => Ok((lo, hi)),
        (lo, hi) => {
            Err(Fault::invalid(format!("`lo` is {lo}, above `hi`, which is {hi}; swap them")))
        }
    }
}
