use wavefeed_dsp::Stride;
use wavefeed_tensor::Fault;

use crate::audio::Cancellation;
use crate::function::{Call, Definition, Group, Locality, Param, Value};

pub(super) static MONO: Definition = Definition {
    name: "mono",
    group: Group::Shape,
    doc: "The mean of a waveform's channels.",
    example: "mono(decode_audio(audio))",
    params: &[Param::tensor("x", "A waveform.")],
    locality: |_, _| Locality::Local(Stride::STEPWISE),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    // A streamed recording is measured as a whole, by its span.
    if !call.is_on_chunk() {
        let mut cancellation = Cancellation::default();
        cancellation.add(x.signal());
        cancellation.count();
    }
    call.waveform_result(wavefeed_dsp::mono(x.signal()))
}
