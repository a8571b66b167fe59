use wavefeed_tensor::Fault;

use crate::function::{Definition, Group, Param, Reads, Returns, Value};

pub(super) static REQUIRE: Definition = Definition {
    name: "require",
    group: Group::Split,
    doc: "Returns true if a condition holds, and otherwise fails with your message. In a `WHERE` \
          clause, it lets a recipe refuse a manifest that would produce wrong data.",
    example: "require(id <> '', 'every row needs an id')",
    params: &[
        Param::boolean("condition", "The condition to check."),
        Param::text("message", "The error message: what is wrong, and how to fix it."),
    ],
    returns: Returns::Boolean,
    reads: Reads::Headers,
    run: |call| match call.get("condition") {
        true => Ok(Value::Boolean(true)),
        false => Err(Fault::invalid(call.get::<&str>("message"))),
    },
    ..Definition::TRANSFORM
};
