use wavefeed_dsp::Axis;
use wavefeed_tensor::{Fault, Format, Scale};

use crate::function::{Arg, Call, Definition, Group, Param, Value};

pub(super) static CMVN: Definition = Definition {
    name: "cmvn",
    group: Group::Features,
    doc: "Normalises features to mean 0 and variance 1. It uses the population variance and treats \
          each channel separately. Constant values become 0. The result's padding value is 0.",
    example: "cmvn(log_mel(decode_audio(audio)))",
    params: &[
        Param::tensor("x", "Features, or a waveform."),
        Param::word_or_number(
            "axis",
            &["time", "bins"],
            "`'time'` or 0 standardises each bin over the clip; `'bins'` or 1, each frame over its bins.",
        )
        .or(Arg::Text("time")),
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (axis, x) = match (call.optional("axis"), call.optional("axis")) {
        (Some("time"), _) | (_, Some(0.0_f64)) => (Axis::Time, call.load(call.tensor("x")?)?),
        (Some("bins"), _) | (_, Some(1.0)) => (Axis::Bins, call.features("x")?),
        _ => return Err(Fault::invalid("`axis` must be 'time' or 0, or 'bins' or 1")),
    };
    let values = wavefeed_dsp::cmvn(&x.values, x.format.bins, x.format.channels, axis);
    let scale = if x.format.is_waveform() { Scale::Waveform } else { Scale::Other };
    call.result(Format { scale, silence: 0.0, ..x.format }, values)
}
