use wavefeed_dsp::Stride;

use crate::function::{Function, Group, Locality, Param};

pub(super) static MONO: Function = Function {
    name: "mono",
    group: Group::Shape,
    doc: "The mean of a waveform's channels.",
    example: "mono(decode_audio(audio))",
    params: &[Param::tensor("x", "A waveform.")],
    locality: |_, _| Locality::Local(Stride::STEPWISE),
    run: |call| call.waveform_result(wavefeed_dsp::mono(call.waveform("x")?.signal())),
    ..Function::TRANSFORM
};
