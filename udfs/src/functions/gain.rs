use wavefeed_dsp::Stride;
use wavefeed_dsp::augment::gain;
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Locality, Param, Value};

pub(super) static GAIN: Definition = Definition {
    name: "gain",
    group: Group::Augment,
    doc: "Changes a waveform's level. The result is not clipped, so samples may exceed 1.",
    example: "gain(decode_audio(audio), uniform(-6, 6))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("db", -120.0, 120.0, "The change of level in decibels."),
    ],
    locality: |_, _| Locality::Local(Stride::STEPWISE),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    call.waveform_result(gain(call.waveform("x")?.signal(), call.get("db")))
}
