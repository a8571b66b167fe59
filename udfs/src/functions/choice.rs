use rand::Rng;

use crate::function::{Draws, Function, Group, Param, Reads, Returns, Value};

/// The planner turns a call into `CASE choice(count => n) WHEN 0 THEN a …`, which takes values of
/// any type and computes only the chosen one. What is left for the kernel is the index.
pub(super) static CHOICE: Function = Function {
    name: "choice",
    group: Group::Random,
    doc: "One of its arguments, each as likely as the others. There may be any number of them, of \
          one type, waveforms and features included. Only the chosen one is computed.",
    example: "choice(0.9, 1.0, 1.1)",
    params: &[
        Param::label("a", "A candidate.").optional(),
        Param::label("b", "Another, and so on.").optional(),
        Param::integer("count", 1, u32::MAX as i64, "").hide(),
    ],
    returns: Returns::Integer,
    reads: Reads::Headers,
    draws: Draws::Always,
    run: |call| {
        Ok(Value::Integer(call.rng()?.random_range(0..call.optional("count").unwrap_or(1))))
    },
    ..Function::TRANSFORM
};
