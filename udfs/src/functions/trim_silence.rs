use crate::function::{Arg, Definition, Group, Param, Value};

pub(super) static TRIM_SILENCE: Definition = Definition {
    name: "trim_silence",
    group: Group::Shape,
    doc: "Removes silence from both ends of a waveform. The level is measured in 10 ms windows. \
          Pauses in the middle are kept, and a completely silent waveform is returned unchanged.",
    example: "trim_silence(decode_audio(audio), top_db => 30)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number(
            "top_db",
            0.0,
            200.0,
            "A window is silent if it is more than this many dB below the loudest window.",
        )
        .or(Arg::Number(40.0)),
        Param::number(
            "percentile",
            0.0,
            100.0,
            "Uses Deep Speaker's rule instead of `top_db`: keeps the range from the first to the last \
             sample whose magnitude is above this percentile.",
        )
        .optional(),
    ],
    run: |call| {
        let x = call.waveform("x")?;
        let kept = match call.optional("percentile") {
            Some(percentile) => wavefeed_dsp::range_above(x.signal(), percentile)?,
            None => wavefeed_dsp::sounding_range(x.signal(), call.get("top_db"))?,
        };
        Value::unchanged(call.tensor("x")?.slice(kept), call.context.packs())
    },
    ..Definition::TRANSFORM
};
