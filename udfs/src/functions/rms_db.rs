use crate::function::{Definition, Group, Param, Returns, Value};

pub(super) static RMS_DB: Definition = Definition {
    name: "rms_db",
    group: Group::Measure,
    doc: "The root mean square of a waveform, in dB relative to full scale. Silence gives −200.",
    example: "rms_db(decode_audio(audio))",
    params: &[Param::tensor("x", "A waveform.")],
    returns: Returns::Number,
    run: |call| {
        let samples = call.waveform("x")?.values;
        let energy: f64 = samples.iter().map(|&sample| f64::from(sample).powi(2)).sum();
        Ok(Value::Number(10.0 * (energy / samples.len() as f64).max(1e-20).log10()))
    },
    ..Definition::TRANSFORM
};
