use wavefeed_dsp::augment::time_stretch;
use wavefeed_tensor::{Fault, Format};

use crate::function::{Call, Definition, Group, Param, Resize, Value};

pub(super) static TIME_STRETCH: Definition = Definition {
    name: "time_stretch",
    group: Group::Augment,
    doc: "Changes a waveform's tempo and keeps its pitch. The length is divided by `rate`.",
    example: "time_stretch(decode_audio(audio), uniform(0.8, 1.25))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("rate", 0.1, 10.0, "Below 1 is slower and longer."),
    ],
    resize: Some(Resize {
        by: &["rate"],
        is_monotonic: true,
        apply: |args, x| {
            let frames = x.frames as f64 / args.get::<f64>("rate").max(0.0);
            Some(Format { frames: frames.round().max(1.0) as usize, ..x })
        },
    }),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    call.waveform_result(time_stretch(call.waveform("x")?.signal(), call.get("rate"))?)
}
