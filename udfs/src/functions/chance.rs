use rand::Rng;

use crate::function::{Definition, Draws, Group, Param, Reads, Returns, Value};

pub(super) static CHANCE: Definition = Definition {
    name: "chance",
    group: Group::Random,
    doc: "True with probability `p`. In `CASE WHEN chance(p)`, the branch not taken is not computed.",
    example: "CASE WHEN chance(0.5) THEN 'heads' ELSE 'tails' END",
    params: &[Param::number("p", 0.0, 1.0, "The probability.")],
    returns: Returns::Boolean,
    reads: Reads::Headers,
    draws: Draws::Always,
    run: |call| Ok(Value::Boolean(call.rng()?.random::<f64>() < call.get("p"))),
    ..Definition::TRANSFORM
};
