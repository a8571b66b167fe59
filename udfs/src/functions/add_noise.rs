use wavefeed_dsp::augment::{Spectra, add_noise, add_noise_powers, convert_noise, noise_excerpt};
use wavefeed_dsp::{FeatureScale, Signal};
use wavefeed_tensor::{Fault, Format, Scale};

use crate::function::{Arg, Call, Definition, Draws, Group, Loaded, Param, Value};

pub(super) static ADD_NOISE: Definition = Definition {
    name: "add_noise",
    group: Group::Augment,
    doc: "Mixes in noise at a given signal-to-noise ratio. Noise that is longer than `x` is cut to \
          a random excerpt, and shorter noise is looped from a random offset. If `x` is a \
          waveform, the noise is converted to its sample rate and channel count. If `x` is a \
          spectrum such as log-mel, the noise must be the same kind of features, and the two are \
          added as powers. If the excerpt is silent, another is drawn; after eight silent \
          excerpts, `x` is returned unchanged.",
    example: "add_noise(decode_audio(audio), speed(decode_audio(audio), 0.5), uniform(5, 20))",
    params: &[
        Param::tensor("x", "A waveform, or spectra such as log-mel."),
        Param::tensor("noise", "The noise, of the same kind as `x`; often from `pick`."),
        Param::number("snr_db", -120.0, 120.0, "The ratio of mean powers, `x` to noise, in dB.")
            .or(Arg::Number(10.0)),
    ],
    draws: Draws::Always,
    run,
    ..Definition::TRANSFORM
};

/// Recordings of events, such as a dog's bark, are often digital silence for most of their length.
const ATTEMPTS: usize = 8;

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (x, noise) = (call.load(call.tensor("x")?)?, call.tensor("noise")?);
    let scale = power_scale(&x.format, noise.format())?;
    let (snr_db, mut rng) = (call.get("snr_db"), call.rng()?);
    let available = noise.format().frames;
    let needed = (x.format.frames * noise.format().rate as usize).div_ceil(x.format.rate as usize);
    let attempts = if available > needed { ATTEMPTS } else { 1 };
    for _ in 0..attempts {
        let excerpt = noise.slice(noise_excerpt(needed, available, &mut rng));
        let mixed = match scale {
            None => {
                let mut mix = |noise: Signal<'_>| add_noise(x.signal(), noise, snr_db, &mut rng);
                // A random excerpt of longer noise is unlikely to come again.
                let mix = match available > needed {
                    true => mix(call.load(excerpt)?.signal())?,
                    false => call.with_converted(excerpt, x.signal(), convert_noise, mix)?,
                };
                mix.map(|mix| mix.samples)
            }
            Some(scale) => {
                let excerpt = call.load(excerpt)?;
                add_noise_powers(spectra(&x), spectra(&excerpt), scale, snr_db, &mut rng)
            }
        };
        if let Some(values) = mixed {
            return call.result(x.format, values);
        }
    }
    call.result(x.format, x.values.into_owned())
}

fn spectra<'a>(x: &'a Loaded<'_>) -> Spectra<'a> {
    Spectra { values: &x.values, frame_len: x.format.frame_values(), silence: x.format.silence }
}

/// The scale that `x` and `noise` must share, or `None` if both are waveforms.
fn power_scale(x: &Format, noise: &Format) -> Result<Option<FeatureScale>, Fault> {
    let scale = match x.scale {
        Scale::Waveform if noise.is_waveform() => return Ok(None),
        Scale::Waveform => {
            return Err(Fault::invalid("`x` is a waveform, so `noise` must be one too"));
        }
        Scale::Magnitude => FeatureScale::Magnitude,
        Scale::Power => FeatureScale::Power,
        Scale::LogMagnitude => FeatureScale::LogMagnitude,
        Scale::LogPower => FeatureScale::LogPower,
        Scale::Decibels => FeatureScale::Decibels,
        Scale::Other | Scale::Series => {
            return Err(Fault::invalid(
                "these features are not powers that can be added; add the noise to the waveform",
            ));
        }
    };
    let kind =
        |format: &Format| (format.scale, format.bins, format.channels, format.rate, format.hop);
    if kind(x) != kind(noise) {
        return Err(Fault::invalid(format!(
            "`noise` ({noise}, {} Hz) must have the scale, bins, channels, rate and hop of `x` ({x}, \
             {} Hz); compute both with the same calls, or add the noise to the waveform",
            noise.rate, x.rate
        )));
    }
    Ok(Some(scale))
}
