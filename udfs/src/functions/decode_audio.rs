use wavefeed_tensor::Fault;

use crate::function::{Call, Function, Group, Param, Value};

pub(crate) static DECODE_AUDIO: Function = Function {
    name: "decode_audio",
    group: Group::Read,
    doc: "Decodes a reference's segment, or a whole file, at its own rate and with its own channels. \
          A segment that overruns its recording by less than half a second ends with the recording; \
          one that overruns by more is an error. A waveform passes through.",
    example: "decode_audio(audio)",
    params: &[Param::sound("audio", "The sound.")],
    run,
    ..Function::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    match call.audio("audio")? {
        Some(audio) => Value::waveform(call.context.recordings.decode(audio)?),
        None => Value::unchanged(call.tensor("audio")?, call.context.packs()),
    }
}
