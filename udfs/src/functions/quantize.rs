use half::f16;
use half::slice::HalfFloatSliceExt;
use wavefeed_dsp::{FlacEncoder, Steps, Stride, finite_range};
use wavefeed_tensor::{Encoding, Fault, Format, Scale, filled, seal};

use crate::function::{Call, Definition, Group, Loaded, Locality, Param, Value};

pub(super) static QUANTIZE: Definition = Definition {
    name: "quantize",
    group: Group::Store,
    doc: "Stores a value in fewer bytes than `f32`. `f16` suits logarithmic features; a value \
          above 65,504 is an error. `i16` stores 16-bit audio losslessly, and widens its range if \
          the peak exceeds full scale. `flac` stores the same values as `i16`, compressed to \
          about half; it takes only a waveform, and stores one with over 8 channels as `i16`. `u8` \
          covers the range from each row's minimum to its maximum. For a linear spectrum, `u8` \
          uses a decibel scale, and anything more than 100 dB below the peak becomes 0. Functions \
          and feeds read every encoding as `f32`. The exception is `f16`, `i16` or `flac` as the \
          outermost call of a feed's column, which sets the batch's type to 16 bits.",
    example: "quantize(decode_audio(audio), 'i16')",
    params: &[
        Param::tensor("x", "A waveform or features."),
        Param::word("type", &["f16", "i16", "flac", "u8", "f32"], "The encoding."),
    ],
    locality: |args, _| match args.get("type") {
        "f16" | "f32" => Locality::Local(Stride::STEPWISE),
        "i16" | "flac" => Locality::LocalUnlessClipping,
        _ => Locality::Global,
    },
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.tensor("x")?;
    let (Loaded { format, values }, padding) = (call.load(x)?, x.padding());
    let (min, max) = finite_range(&values)
        .ok_or_else(|| Fault::invalid("a value is not finite; lower the gain before this call"))?;
    let encoding = match Encoding::from_name(call.get("type")).unwrap_or(Encoding::F32) {
        Encoding::Flac if !format.is_waveform() => {
            return Err(Fault::invalid(format!(
                "'flac' holds only waveforms, not {format}; use 'f16' or 'u8'"
            )));
        }
        Encoding::Flac if !FlacEncoder::takes(format.rate, format.channels) => Encoding::I16,
        encoding => encoding,
    };
    let with_steps = |Steps { low, step }| Format { encoding, low, step, ..format };

    let sealed = match encoding {
        Encoding::F32 | Encoding::I32 => seal(&format, padding, values.into_owned()),
        Encoding::F16 => {
            let peak = max.max(-min);
            if peak > f16::MAX.to_f32() {
                return Err(Fault::invalid(format!(
                    "{peak} is too large for f16, which ends at 65504; store a logarithm, or use 'u8' or 'f32'"
                )));
            }
            let mut codes = filled(values.len(), 0u16);
            bytemuck::cast_slice_mut::<_, f16>(&mut codes).convert_from_f32_slice(&values);
            seal(&Format { encoding, ..format }, padding, codes)
        }
        Encoding::I16 | Encoding::Flac => {
            let fit =
                if format.is_waveform() { Steps::for_waveform_i16 } else { Steps::spanning_i16 };
            let (steps, mut codes) = (fit(min, max), filled(values.len(), 0));
            steps.round_i16(&values, &mut codes);
            seal(&with_steps(steps), padding, codes)
        }
        Encoding::U8 if format.scale.is_linear_spectrum() => {
            if min < 0.0 {
                return Err(Fault::invalid(
                    "this spectrum has negative values, which 'u8' cannot hold; use 'f16'",
                ));
            }
            let db_per_decade = if format.scale == Scale::Power { 10.0 } else { 20.0 };
            let (steps, mut codes) =
                (Steps::for_spectrum_u8(min, max, db_per_decade), filled(values.len(), 0));
            steps.round_log_u8(&values, &mut codes);
            seal(&with_steps(steps), padding, codes)
        }
        Encoding::U8 => {
            let (steps, mut codes) = (Steps::spanning_u8(min, max), filled(values.len(), 0));
            steps.round_u8(&values, &mut codes);
            seal(&with_steps(steps), padding, codes)
        }
    };
    sealed.map(Value::Sealed)
}
