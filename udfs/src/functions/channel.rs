use wavefeed_dsp::Stride;

use crate::function::{Definition, Group, Locality, Param};

pub(super) static CHANNEL: Definition = Definition {
    name: "channel",
    group: Group::Shape,
    doc: "One channel of a waveform.",
    example: "channel(decode_audio(audio), 0)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::integer("index", 0, u16::MAX as i64, "Which channel, counted from 0."),
    ],
    locality: |_, _| Locality::Local(Stride::STEPWISE),
    run: |call| {
        call.waveform_result(wavefeed_dsp::channel(
            call.waveform("x")?.signal(),
            call.get("index"),
        )?)
    },
    ..Definition::TRANSFORM
};
