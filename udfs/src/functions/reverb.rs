use wavefeed_dsp::augment::{convert_response, reverb};
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Param, Value};

pub(super) static REVERB: Definition = Definition {
    name: "reverb",
    group: Group::Augment,
    doc: "Adds reverberation by convolving a waveform with a room impulse response. The response's \
          strongest sample is treated as the direct path and adds no delay. The length and RMS \
          level stay the same. The response is resampled to the rate of `x`; if the channel counts \
          differ, its first channel is used for every channel. A silent response returns `x` \
          unchanged.",
    example: "reverb(decode_audio(audio), crop(decode_audio(audio), 400))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::tensor("rir", "A room impulse response as a waveform, often from `pick`."),
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (x, rir) = (call.waveform("x")?, call.unread_waveform("rir")?);
    let x = x.signal();
    call.waveform_result(call.with_converted(rir, x, convert_response, |rir| reverb(x, rir))?)
}
