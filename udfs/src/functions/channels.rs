use crate::function::{Definition, Group, Param, Reads, Returns, Value};

pub(super) static CHANNELS: Definition = Definition {
    name: "channels",
    group: Group::Measure,
    doc: "The number of channels. It reads no payload.",
    example: "channels(audio)",
    params: &[Param::tensor_or_audio("x", "The value to measure.")],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        Ok(call.format("x")?.map_or(Value::Null, |format| Value::Integer(format.channels as i64)))
    },
    ..Definition::TRANSFORM
};
