use crate::function::{Arg, Definition, Group, Param, Returns, Value};

pub(super) static CLIPPED_FRACTION: Definition = Definition {
    name: "clipped_fraction",
    group: Group::Measure,
    doc: "The fraction of a waveform's samples that are at full scale or above.",
    example: "clipped_fraction(decode_audio(audio))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("threshold", 0.0, 1e6, "The magnitude that counts as clipped.")
            .or(Arg::Number(0.999)),
    ],
    returns: Returns::Number,
    run: |call| {
        let (samples, threshold): (_, f32) = (call.waveform("x")?.values, call.get("threshold"));
        let clipped = samples.iter().filter(|sample| sample.abs() >= threshold).count();
        Ok(Value::Number(clipped as f64 / samples.len() as f64))
    },
    ..Definition::TRANSFORM
};
