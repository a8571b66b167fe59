use wavefeed_dsp::FeatureKind::LogMel;
use wavefeed_dsp::Preset;
use wavefeed_dsp::voice::{PitchRange, pitch};
use wavefeed_tensor::Fault;

use super::spectral::{self, CENTER, HOP, N_FFT, WINDOW_LENGTH};
use crate::function::{Arg, Call, Definition, Group, Param, Value};

pub(super) static PITCH: Definition = Definition {
    name: "pitch",
    group: Group::Features,
    doc: "The pitch in Hz, `[frames, 1]`, with 0 for unvoiced frames. It uses Praat's \
          autocorrelation method. The arguments that it shares with `log_mel` only set the frame \
          positions: with the same arguments, the frames of the two are aligned.",
    example: "pitch(mono(decode_audio(audio)), hop => 256)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::word("preset", Preset::NAMES, "The library whose framing to use.").optional(),
        N_FFT,
        WINDOW_LENGTH,
        HOP,
        CENTER,
        Param::number(
            "fmin",
            20.0,
            1e4,
            "The lowest pitch to look for. Each estimate spans three periods of this pitch.",
        )
        .or(Arg::Number(PitchRange::SPEECH.fmin)),
        Param::number("fmax", 20.0, 1e4, "The highest pitch to look for.")
            .or(Arg::Number(PitchRange::SPEECH.fmax)),
    ],
    resize: Some(spectral::framing(|args, x| spectral::framed(LogMel, args, x))),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    let grid = spectral::options(call, None).grid(LogMel, x.format.rate, x.format.frames)?;
    let range = PitchRange { fmin: call.get("fmin"), fmax: call.get("fmax") };
    spectral::value(call, pitch(x.signal(), grid, range)?, x.format)
}
