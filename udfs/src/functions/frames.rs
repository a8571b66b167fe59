use crate::function::{Function, Group, Param, Reads, Returns, Value};

pub(super) static FRAMES: Function = Function {
    name: "frames",
    group: Group::Measure,
    doc: "The length in samples of a waveform, or in frames of features. It reads no payload.",
    example: "frames(audio)",
    params: &[Param::sound("x", "What to measure.")],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        Ok(call.format("x")?.map_or(Value::Null, |format| Value::Integer(format.frames as i64)))
    },
    ..Function::TRANSFORM
};
