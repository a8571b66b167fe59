use wavefeed_dsp::voice::{VoiceChange, change_voice};
use wavefeed_tensor::Fault;

use crate::function::{Arg, Call, Definition, Group, Param, Value};

pub(super) static PITCH_SHIFT: Definition = Definition {
    name: "pitch_shift",
    group: Group::Augment,
    doc: "Shifts a voice's pitch and keeps its formants, length and RMS level. It tracks a single \
          voice with a pitch between 75 and 600 Hz, and leaves unvoiced audio unchanged. To \
          transpose music by a ratio `r`, use `speed(time_stretch(x, 1 / r), r)`.",
    example: "pitch_shift(decode_audio(audio), uniform(-4, 4), pitch_range => 1.2)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("semitones", -24.0, 24.0, "The upward shift of the median pitch.")
            .or(Arg::Number(0.0)),
        Param::number(
            "pitch_range",
            0.0,
            4.0,
            "Multiplies the pitch's distance from its median, in semitones.",
        )
        .or(Arg::Number(1.0)),
        Param::number(
            "formant_ratio",
            0.5,
            2.0,
            "Also applies `formant_shift` with this ratio, in the same pass.",
        )
        .or(Arg::Number(1.0)),
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let change = VoiceChange {
        semitones: call.get("semitones"),
        pitch_range: call.get("pitch_range"),
        formant_ratio: call.get("formant_ratio"),
    };
    call.waveform_result(change_voice(call.waveform("x")?.signal(), change)?)
}
