use wavefeed_dsp::augment::reverb;
use wavefeed_tensor::Fault;

use crate::function::{Call, Function, Group, Param, Value};

pub(super) static REVERB: Function = Function {
    name: "reverb",
    group: Group::Augment,
    doc: "Plays a waveform in a room, by convolving it with the room's impulse response. The \
          response's strongest sample is taken as the direct sound and stays in place, and the length \
          and RMS level stay the same. The response is fitted to the rate of `x`; unless it has as \
          many channels, its first serves for all. A silent response leaves `x` as it is.",
    example: "reverb(decode_audio(audio), crop(decode_audio(audio), 400))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::tensor("rir", "A room's impulse response as a waveform, often from `pick`."),
    ],
    run,
    ..Function::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    call.waveform_result(reverb(call.waveform("x")?.signal(), call.waveform("rir")?.signal())?)
}
