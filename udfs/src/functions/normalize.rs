use wavefeed_dsp::Level;
use wavefeed_tensor::Fault;

use crate::function::{Arg, Args, Call, Definition, Group, Param, Value};

pub(super) static NORMALIZE: Definition = Definition {
    name: "normalize",
    group: Group::Shape,
    doc: "Scales a waveform to a target peak, RMS level or loudness. All channels get the same \
          gain, the result is not clipped, and silence is returned unchanged.",
    example: "normalize(decode_audio(audio), lufs => -23)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number("peak", 0.0, 32_768.0, "The target peak; 1 if no target is given.")
            .optional(),
        Param::number("rms_db", -120.0, 20.0, "The target level, as `rms_db` measures it.")
            .optional(),
        Param::number("lufs", -70.0, 0.0, "The target loudness, as `loudness` measures it.")
            .optional(),
    ],
    implied: Some(implied),
    run,
    ..Definition::TRANSFORM
};

fn implied(name: &str, args: &Args<'_>) -> Option<Arg<'static>> {
    let by_peak = name == "peak" && !args.is_given("rms_db") && !args.is_given("lufs");
    by_peak.then_some(Arg::Number(1.0))
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let level = match ["peak", "rms_db", "lufs"].map(|name| call.optional(name)) {
        [Some(peak), None, None] => Level::Peak(peak),
        [None, Some(db), None] => Level::RmsDb(db),
        [None, None, Some(lufs)] => Level::Lufs(lufs),
        _ => return Err(Fault::invalid("give only one of `peak`, `rms_db` and `lufs`")),
    };
    call.waveform_result(wavefeed_dsp::normalize(call.waveform("x")?.signal(), level)?)
}
