use crate::function::{Function, Group, Param, Returns, Value};

pub(super) static PEAK: Function = Function {
    name: "peak",
    group: Group::Measure,
    doc: "The largest magnitude among the values. Full scale is 1.",
    example: "peak(decode_audio(audio))",
    params: &[Param::tensor("x", "What to measure.")],
    returns: Returns::Number,
    run: |call| {
        let x = call.load(call.tensor("x")?)?;
        Ok(Value::Number(x.values.iter().fold(0.0, |peak, value| value.abs().max(peak)).into()))
    },
    ..Function::TRANSFORM
};
