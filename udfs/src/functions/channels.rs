use crate::function::{Function, Group, Param, Reads, Returns, Value};

pub(super) static CHANNELS: Function = Function {
    name: "channels",
    group: Group::Measure,
    doc: "The number of channels. It reads no payload.",
    example: "channels(audio)",
    params: &[Param::sound("x", "What to measure.")],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        Ok(call.format("x")?.map_or(Value::Null, |format| Value::Integer(format.channels as i64)))
    },
    ..Function::TRANSFORM
};
