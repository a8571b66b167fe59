use crate::function::{Definition, Group, Param, Returns, Value};

pub(super) static PEAK: Definition = Definition {
    name: "peak",
    group: Group::Measure,
    doc: "The largest absolute value. Full scale is 1.",
    example: "peak(decode_audio(audio))",
    params: &[Param::tensor("x", "A waveform or features.")],
    returns: Returns::Number,
    run: |call| {
        let x = call.load(call.tensor("x")?)?;
        Ok(Value::Number(x.values.iter().fold(0.0, |peak, value| value.abs().max(peak)).into()))
    },
    ..Definition::TRANSFORM
};
