use wavefeed_dsp::augment::white_noise;
use wavefeed_tensor::Fault;

use crate::function::{Arg, Call, Definition, Draws, Group, Param, Value};

pub(super) static WHITE_NOISE: Definition = Definition {
    name: "white_noise",
    group: Group::Augment,
    doc: "Adds Gaussian noise of a given level. The level is absolute; for noise 20 dB below the \
          signal, give `rms_db(x) - 20`.",
    example: "white_noise(decode_audio(audio), uniform_int(-90, -47))",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("level_db", -400.0, 120.0, "The noise's RMS in dB relative to full scale.")
            .or(Arg::Number(-60.0)),
    ],
    draws: Draws::Always,
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    call.waveform_result(white_noise(x.signal(), call.get("level_db"), &mut call.rng()?))
}
