use wavefeed_tensor::Format;

use crate::function::{Definition, Group, Param, Reads, Returns, Value};

pub(super) static SAMPLE_RATE: Definition = Definition {
    name: "sample_rate",
    group: Group::Measure,
    doc: "The sample rate in Hz. For features, it is the rate of the waveform that they were \
          computed from. It reads no payload.",
    example: "sample_rate(audio)",
    params: &[Param::tensor_or_audio("x", "The value to measure.")],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        Ok(call
            .format("x")?
            .filter(Format::has_time)
            .map_or(Value::Null, |format| Value::Integer(format.rate.into())))
    },
    ..Definition::TRANSFORM
};
