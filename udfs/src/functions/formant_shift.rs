use wavefeed_dsp::voice::{VoiceChange, change_voice};
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Param, Value};

pub(super) static FORMANT_SHIFT: Definition = Definition {
    name: "formant_shift",
    group: Group::Augment,
    doc: "Shifts a voice's formants and keeps its pitch, length and RMS level. It tracks a single \
          voice with a pitch between 75 and 600 Hz.",
    example: "formant_shift(decode_audio(audio), uniform(0.8, 1.25))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number(
            "ratio",
            0.5,
            2.0,
            "Multiplies each formant; above 1 is a shorter vocal tract.",
        ),
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let change = VoiceChange { formant_ratio: call.get("ratio"), ..VoiceChange::NONE };
    call.waveform_result(change_voice(call.waveform("x")?.signal(), change)?)
}
