use wavefeed_dsp::Stride;

use crate::function::{Arg, Definition, Group, Locality, Param};

pub(super) static PREEMPHASIS: Definition = Definition {
    name: "preemphasis",
    group: Group::Shape,
    doc: "Boosts high frequencies: `y[i] = x[i] - coefficient × x[i - 1]`. The first sample is \
          unchanged. Feature presets that need pre-emphasis apply it themselves.",
    example: "preemphasis(decode_audio(audio), 0.95)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("coefficient", 0.0, 1.0, "The fraction of the previous sample to subtract.")
            .or(Arg::Number(0.97)),
    ],
    locality: |_, _| Locality::Local(Stride { margin: 1, ..Stride::STEPWISE }),
    run: |call| {
        let x = call.waveform("x")?;
        call.waveform_result(wavefeed_dsp::preemphasis(x.signal(), call.get("coefficient"))?)
    },
    ..Definition::TRANSFORM
};
