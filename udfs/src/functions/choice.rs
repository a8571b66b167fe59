use rand::Rng;

use crate::function::{Definition, Draws, Group, Param, Reads, Returns, Value};

/// The planner rewrites a call to `CASE choice(count => n) WHEN 0 THEN a …`, which accepts values
/// of any type and computes only the chosen one. The kernel only draws the index.
pub(super) static CHOICE: Definition = Definition {
    name: "choice",
    group: Group::Random,
    doc: "One of its arguments, chosen uniformly at random. It takes any number of arguments of \
          one type, including waveforms and features. Only the chosen argument is computed.",
    example: "choice(0.9, 1.0, 1.1)",
    params: &[
        Param::label("a", "A candidate.").optional(),
        Param::label("b", "Another candidate. More may follow.").optional(),
        Param::integer("count", 1, u32::MAX as i64, "").hide(),
    ],
    returns: Returns::Integer,
    reads: Reads::Headers,
    draws: Draws::Always,
    run: |call| {
        Ok(Value::Integer(call.rng()?.random_range(0..call.optional("count").unwrap_or(1))))
    },
    ..Definition::TRANSFORM
};
