use rand::Rng;

use super::uniform::bounds;
use crate::function::{Definition, Draws, Group, Param, Reads, Returns, Value};

const LIMIT: i64 = 1_000_000_000_000_000;

pub(super) static UNIFORM_INT: Definition = Definition {
    name: "uniform_int",
    group: Group::Random,
    doc: "A random integer, uniformly distributed from `lo` to `hi`, inclusive.",
    example: "uniform_int(-90, -47)",
    params: &[
        Param::integer("lo", -LIMIT, LIMIT, "The lower bound."),
        Param::integer("hi", -LIMIT, LIMIT, "The upper bound."),
    ],
    returns: Returns::Integer,
    reads: Reads::Headers,
    draws: Draws::Always,
    run: |call| {
        let (lo, hi) = bounds(call)?;
        Ok(Value::Integer(call.rng()?.random_range(lo as i64..=hi as i64)))
    },
    ..Definition::TRANSFORM
};
