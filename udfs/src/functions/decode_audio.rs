use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Param, Value};

pub(crate) static DECODE_AUDIO: Definition = Definition {
    name: "decode_audio",
    group: Group::Read,
    doc: "Decodes a referenced segment or a whole file, keeping its sample rate and channels. A \
          segment that extends less than half a second past the end of its recording is shortened \
          to fit; a longer overrun is an error. A waveform is returned unchanged.",
    example: "decode_audio(audio)",
    params: &[Param::tensor_or_audio("audio", "The audio to decode.")],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    match call.audio("audio")? {
        Some(audio) => Value::waveform(call.context.recordings.decode(audio)?),
        None => Value::unchanged(call.tensor("audio")?, call.context.packs()),
    }
}
