use wavefeed_tensor::Format;

use crate::function::{Definition, Group, Param, Reads, Returns, Value};

pub(super) static SECONDS: Definition = Definition {
    name: "seconds",
    group: Group::Measure,
    doc: "The duration in seconds. For features, it is the frame count times the hop. It reads no \
          stored payload, and at most the header of an audio file. An unreadable file gives null \
          and is reported.",
    example: "seconds(audio)",
    params: &[Param::tensor_or_audio("x", "The value to measure.")],
    returns: Returns::Number,
    reads: Reads::Headers,
    run: |call| match call.audio("x")? {
        Some(audio) => {
            Ok(call.context.recordings.seconds(&audio)?.map_or(Value::Null, Value::Number))
        }
        None => Ok(call
            .format("x")?
            .filter(Format::has_time)
            .map_or(Value::Null, |x| Value::Number(x.seconds()))),
    },
    ..Definition::TRANSFORM
};
