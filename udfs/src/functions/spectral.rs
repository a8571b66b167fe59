//! The parameters and the kernel call that `spectrogram`, `log_mel` and `mfcc` share.

use wavefeed_dsp::{FeatureKind, FeatureOptions, FeatureScale, Features, Preset, Window};
use wavefeed_tensor::{Fault, Format, Scale};

use crate::function::{Arg, Args, Call, Param, Resize, Value};

pub(super) const PRESET: Param = Param::word(
    "preset",
    Preset::NAMES,
    "The library whose features to reproduce. Other arguments override its defaults.",
)
.optional();
pub(super) const N_FFT: Param =
    Param::integer("n_fft", 2, 65_536, "The length of the FFT; 400 without a preset.").optional();
pub(super) const WINDOW_LENGTH: Param = Param::integer(
    "window_length",
    1,
    65_536,
    "The frame length in samples, at most `n_fft`; `n_fft` without a preset.",
)
.optional();
pub(super) const HOP: Param =
    Param::integer("hop", 1, 1 << 20, "Samples from one frame to the next; 160 without a preset.")
        .optional();
pub(super) const WINDOW: Param = Param::word(
    "window",
    Window::NAMES,
    "The window function; a periodic Hann window without a preset.",
)
.optional();
pub(super) const CENTER: Param = Param::boolean(
    "center",
    "Whether the ends are padded so that frames are centred on their times; true without a preset, with reflection padding.",
)
.optional();
pub(super) const POWER: Param =
    Param::number("power", 0.1, 3.0, "1 for magnitude, 2 for power; 2 without a preset.")
        .optional();
pub(super) const N_MELS: Param =
    Param::integer("n_mels", 1, 1024, "The number of mel filters; 80 without a preset.").optional();
pub(super) const FMIN: Param = Param::number(
    "fmin",
    0.0,
    384e3,
    "Where the lowest mel filter starts, in Hz; 0 without a preset.",
)
.optional();
pub(super) const FMAX: Param = Param::number(
    "fmax",
    1.0,
    384e3,
    "Where the highest mel filter ends, in Hz; half the sample rate without a preset.",
)
.optional();

/// The options that a call gives explicitly, except for the one named by `without`.
pub(super) fn options(args: &Args<'_>, without: Option<&str>) -> FeatureOptions {
    let given = |name| (without != Some(name) && args.is_given(name)).then_some(name);
    let size = |name| args.optional::<usize>(given(name)?);
    let number = |name| args.optional::<f64>(given(name)?);
    let word = |name| args.optional::<&str>(given(name)?);
    FeatureOptions {
        preset: word("preset").and_then(Preset::from_name),
        n_fft: size("n_fft"),
        window_length: size("window_length"),
        hop: size("hop"),
        window: word("window").and_then(Window::from_name),
        center: given("center").and_then(|name| args.optional(name)),
        power: number("power"),
        bins: size("bins"),
        n_mels: size("n_mels"),
        fmin: number("fmin"),
        fmax: number("fmax"),
        n_mfcc: size("n_mfcc"),
    }
}

/// The default of an omitted argument, unless the default depends on the sample rate.
pub(super) fn implied(kind: FeatureKind, name: &str, args: &Args<'_>) -> Option<Arg<'static>> {
    let options = options(args, Some(name)).with_defaults(kind);
    let size = |size: Option<usize>| size.map(|size| Arg::Number(size as f64));
    match name {
        "n_fft" => size(options.n_fft),
        "window_length" => size(options.window_length),
        "hop" => size(options.hop),
        "window" => options.window.map(|window| Arg::Text(window.name())),
        "center" => options.center.map(Arg::Boolean),
        "power" => options.power.map(Arg::Number),
        "bins" => size(options.bins),
        "n_mels" => size(options.n_mels),
        "fmin" => options.fmin.map(Arg::Number),
        "fmax" => options.fmax.map(Arg::Number),
        "n_mfcc" => size(options.n_mfcc),
        _ => None,
    }
}

/// The [`Resize`] of a function that splits a waveform into frames.
pub(super) const fn framing(apply: fn(&Args<'_>, Format) -> Option<Format>) -> Resize {
    Resize {
        by: &["preset", "n_fft", "window_length", "hop", "center"],
        is_monotonic: false,
        apply,
    }
}

/// The frame count and hop of the features of a waveform with format `x`.
pub(super) fn framed(kind: FeatureKind, args: &Args<'_>, x: Format) -> Option<Format> {
    let grid = options(args, None).grid(kind, x.rate, x.frames).ok()?;
    Some(Format { frames: grid.frames, hop: grid.hop as u32, ..x })
}

pub(super) fn run<'a>(kind: FeatureKind, call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    value(call, wavefeed_dsp::features(x.signal(), kind, &options(call, None))?, x.format)
}

/// Builds the result from features that were computed from a waveform with format `source`.
pub(super) fn value<'a>(
    call: &Call<'a>,
    features: Features,
    source: Format,
) -> Result<Value<'a>, Fault> {
    let scale = match features.scale {
        FeatureScale::Magnitude => Scale::Magnitude,
        FeatureScale::Power => Scale::Power,
        FeatureScale::LogMagnitude => Scale::LogMagnitude,
        FeatureScale::LogPower => Scale::LogPower,
        FeatureScale::Decibels => Scale::Decibels,
        FeatureScale::Other => Scale::Other,
    };
    let (frames, bins, hop) = (features.frames(), features.bins, features.hop as u32);
    let format = Format { scale, frames, bins, hop, silence: features.silence, ..source };
    call.result(format, features.values)
}
