use std::f64::consts::FRAC_1_SQRT_2;

use wavefeed_dsp::augment::{Band, BandShape, equalize};
use wavefeed_tensor::Fault;

use crate::function::{Arg, Call, Definition, Draws, Group, Param, Value};

pub(super) static EQUALIZE: Definition = Definition {
    name: "equalize",
    group: Group::Augment,
    doc: "Filters a waveform with the peak and shelf filters of the Audio EQ Cookbook. With \
          `frequency`, it applies that one band. Without `frequency`, it applies NANSY's ten \
          random bands: a low shelf at 60 Hz, eight peaks and a high shelf at 5,995 Hz, each with \
          a Q from 2 to 5. Random bands that are too high for the sample rate are skipped. The \
          result is not clipped.",
    example: "equalize(equalize(decode_audio(audio)), 200, -6, shape => 'low_shelf')",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::number(
            "frequency",
            1.0,
            1e6,
            "A peak's centre or a shelf's midpoint in Hz, below half the sample rate.",
        )
        .optional(),
        Param::number("gain_db", -60.0, 60.0, "The single band's gain in dB; negative for a cut.")
            .optional(),
        Param::number("q", 0.01, 100.0, "The single band's Q factor; 0.707 by default.").optional(),
        Param::word(
            "shape",
            &["peak", "low_shelf", "high_shelf"],
            "The single band's shape; a peak by default.",
        )
        .optional(),
        Param::number("max_gain_db", 0.0, 60.0, "A random band's maximum boost or cut, in dB.")
            .or(Arg::Number(12.0)),
    ],
    draws: Draws::When(|args| !args.is_given("frequency")),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    let is_random = !["frequency", "gain_db", "q", "shape"].iter().any(|name| call.is_given(name));
    call.waveform_result(if is_random {
        equalize(x.signal(), &Band::random_ten(call.get("max_gain_db"), &mut call.rng()?))
    } else {
        equalize(x.signal(), &[given_band(call, x.format.rate)?])
    })
}

fn given_band(call: &Call<'_>, rate: u32) -> Result<Band, Fault> {
    let (Some(frequency), Some(gain_db), false) =
        (call.optional("frequency"), call.optional("gain_db"), call.is_given("max_gain_db"))
    else {
        return Err(Fault::invalid(
            "give `frequency` and `gain_db` for one band, or at most `max_gain_db` for ten random bands",
        ));
    };
    let limit = f64::from(rate) / 2.0;
    if frequency >= limit {
        return Err(Fault::invalid(format!(
            "`frequency` must be from 1 to below {limit}, half the sample rate, not {frequency}"
        )));
    }
    let shape = match call.optional("shape") {
        Some("low_shelf") => BandShape::LowShelf,
        Some("high_shelf") => BandShape::HighShelf,
        _ => BandShape::Peak,
    };
    Ok(Band { shape, frequency, gain_db, q: call.optional("q").unwrap_or(FRAC_1_SQRT_2) })
}
