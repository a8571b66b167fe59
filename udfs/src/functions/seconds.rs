use crate::function::{Function, Group, Param, Reads, Returns, Value};

pub(super) static SECONDS: Function = Function {
    name: "seconds",
    group: Group::Measure,
    doc: "The length in seconds; for features, frames times hop. It reads no stored payload, and of \
          an audio file at most the header. A file that cannot be read gives null, and is reported.",
    example: "seconds(audio)",
    params: &[Param::sound("x", "What to measure.")],
    returns: Returns::Number,
    reads: Reads::Headers,
    run: |call| match call.audio("x")? {
        Some(audio) => {
            Ok(call.context.recordings.seconds(&audio)?.map_or(Value::Null, Value::Number))
        }
        None => Ok(Value::Number(call.tensor("x")?.format().seconds())),
    },
    ..Function::TRANSFORM
};
