use crate::function::{Definition, Group, Param, Reads, Returns, Value};

pub(super) static FRAMES: Definition = Definition {
    name: "frames",
    group: Group::Measure,
    doc: "The length of a waveform in samples, or of features in frames. It reads no payload.",
    example: "frames(audio)",
    params: &[Param::tensor_or_audio("x", "The value to measure.")],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        Ok(call.format("x")?.map_or(Value::Null, |format| Value::Integer(format.frames as i64)))
    },
    ..Definition::TRANSFORM
};
