use std::borrow::Cow;

use wavefeed_dsp::{Waveform, resample_by};
use wavefeed_tensor::{Fault, Format};

use crate::function::{Call, Definition, Group, Param, Resize, Value};

pub(super) static SPEED: Definition = Definition {
    name: "speed",
    group: Group::Augment,
    doc: "Plays a waveform faster or slower, which changes tempo, pitch and formants together. The \
          sample rate stays the same, and the length is divided by `factor`.",
    example: "speed(decode_audio(audio), choice(0.9, 1.0, 1.1))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("factor", 0.1, 10.0, "Above 1 is faster and higher."),
    ],
    resize: Some(Resize {
        by: &["factor"],
        is_monotonic: true,
        apply: |args, x| {
            let frames = x.frames as f64 / args.get::<f64>("factor").max(0.0);
            Some(Format { frames: (frames - 1e-6).ceil() as usize, ..x })
        },
    }),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (x, factor) = (call.waveform("x")?, call.get::<f64>("factor"));
    let waveform = match x.values {
        // Samples that have just been read need no copy.
        Cow::Owned(samples) if factor == 1.0 => {
            Waveform { samples, channels: x.format.channels, rate: x.format.rate }
        }
        _ => resample_by(x.signal(), factor)?,
    };
    call.waveform_result(waveform)
}
