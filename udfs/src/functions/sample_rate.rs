use crate::function::{Function, Group, Param, Reads, Returns, Value};

pub(super) static SAMPLE_RATE: Function = Function {
    name: "sample_rate",
    group: Group::Measure,
    doc: "The rate of the sound, or of the sound that features were made from. It reads no payload.",
    example: "sample_rate(audio)",
    params: &[Param::sound("x", "What to measure.")],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        Ok(call.format("x")?.map_or(Value::Null, |format| Value::Integer(format.rate.into())))
    },
    ..Function::TRANSFORM
};
