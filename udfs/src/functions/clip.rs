use wavefeed_dsp::Stride;
use wavefeed_dsp::augment::{clip, threshold_exceeded_by};
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Param, Value};

pub(super) static CLIP: Definition = Definition {
    name: "clip",
    group: Group::Augment,
    doc: "Cuts off a waveform's peaks, as an overloaded recorder does. It clips at full scale, at \
          `threshold`, or at the level that `fraction` of the samples exceed. With `fraction`, \
          quiet and loud clips are distorted alike.",
    example: "clip(decode_audio(audio), fraction => uniform(0, 0.1))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("threshold", 0.0, 1e6, "The greatest magnitude that is kept.").optional(),
        Param::number(
            "fraction",
            0.0,
            1.0,
            "Instead of `threshold`, the fraction of samples to clip, not counting padding.",
        )
        .optional(),
    ],
    locality: |args, _| (!args.is_given("fraction")).then_some(Stride::STEPWISE).into(),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    let threshold = match (call.optional("threshold"), call.optional("fraction")) {
        (threshold, None) => threshold.unwrap_or(1.0),
        (None, Some(fraction)) => {
            let samples = call.tensor("x")?.unpadded_frames() * x.format.channels;
            threshold_exceeded_by(&x.values[..samples], fraction)
        }
        _ => return Err(Fault::invalid("give either `threshold` or `fraction`")),
    };
    call.waveform_result(clip(x.signal(), threshold))
}
