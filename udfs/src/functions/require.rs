use wavefeed_tensor::Fault;

use crate::function::{Function, Group, Param, Reads, Returns, Value};

pub(super) static REQUIRE: Function = Function {
    name: "require",
    group: Group::Split,
    doc: "True if a condition holds, and otherwise an error with a message of your own. In a `WHERE` \
          it lets a recipe refuse a manifest that it would turn into wrong data.",
    example: "require(id <> '', 'every row needs an id')",
    params: &[
        Param::boolean("condition", "What must hold."),
        Param::text("message", "What is wrong, and what to do."),
    ],
    returns: Returns::Boolean,
    reads: Reads::Headers,
    run: |call| match call.get("condition") {
        true => Ok(Value::Boolean(true)),
        false => Err(Fault::invalid(call.get::<&str>("message"))),
    },
    ..Function::TRANSFORM
};
