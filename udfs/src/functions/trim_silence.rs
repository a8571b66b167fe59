use crate::function::{Arg, Function, Group, Param, Value};

pub(super) static TRIM_SILENCE: Function = Function {
    name: "trim_silence",
    group: Group::Shape,
    doc: "Cuts the quiet ends off a waveform. It is measured in stretches of 10 ms; pauses inside \
          it stay, and one that is silent throughout stays whole.",
    example: "trim_silence(decode_audio(audio), top_db => 30)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number(
            "top_db",
            0.0,
            200.0,
            "A stretch is quiet if it is more than this far below the loudest.",
        )
        .or(Arg::Number(40.0)),
        Param::number(
            "percentile",
            0.0,
            100.0,
            "Deep Speaker's rule, in place of `top_db`: keeps from the first sample whose magnitude is \
             above this percentile up to the last.",
        )
        .optional(),
    ],
    run: |call| {
        let x = call.waveform("x")?;
        let sounding = match call.optional("percentile") {
            Some(percentile) => wavefeed_dsp::range_above(x.signal(), percentile)?,
            None => wavefeed_dsp::sounding_range(x.signal(), call.get("top_db"))?,
        };
        Value::unchanged(call.tensor("x")?.slice(sounding), call.context.packs())
    },
    ..Function::TRANSFORM
};
