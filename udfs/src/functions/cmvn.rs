use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float32Type};
use wavefeed_dsp::{Axis, standardize};
use wavefeed_tensor::{Fault, Format, Scale};

use crate::function::{Arg, Call, Definition, Group, Nested, Param, Value, strict_cast};

pub(super) static CMVN: Definition = Definition {
    name: "cmvn",
    group: Group::Features,
    doc: "Normalises features to mean 0 and variance 1. It uses the population variance and treats \
          each channel separately. Constant values become 0. With `stats`, it uses a corpus's means \
          and deviations instead of the clip's own. The result's padding value is 0.",
    example: "cmvn(log_mel(decode_audio(audio)))",
    params: &[
        Param::tensor("x", "Features, or a waveform."),
        Param::word_or_number(
            "axis",
            &["time", "bins"],
            "`'time'` or 0 standardises each bin over the clip; `'bins'` or 1, each frame over its bins.",
        )
        .or(Arg::Text("time")),
        Param::nested(
            "stats",
            Nested::Stats,
            "The result of `bin_stats`. A bin whose deviation is 0 is shifted, and not scaled.",
        )
        .optional()
        .added(),
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (axis, x) = match (call.optional("axis"), call.optional("axis")) {
        (Some("time"), _) | (_, Some(0.0_f64)) => (Axis::Time, call.load(call.tensor("x")?)?),
        (Some("bins"), _) | (_, Some(1.0)) => (Axis::Bins, call.features("x")?),
        _ => return Err(Fault::invalid("`axis` must be 'time' or 0, or 'bins' or 1")),
    };
    let values = match axis {
        _ if !call.is_given("stats") => {
            wavefeed_dsp::cmvn(&x.values, x.format.bins, x.format.channels, axis)
        }
        Axis::Time => {
            let width = x.format.frame_values();
            standardize(
                &x.values,
                &statistic(call, "mean", width)?,
                &statistic(call, "std", width)?,
            )
        }
        Axis::Bins => return Err(Fault::invalid("`stats` are taken over time; leave out `axis`")),
    };
    let scale = if x.format.is_waveform() { Scale::Waveform } else { Scale::Other };
    call.result(Format { scale, silence: 0.0, ..x.format }, values)
}

/// One list of `stats`, which must have `width` numbers.
fn statistic(call: &Call<'_>, name: &str, width: usize) -> Result<Vec<f32>, Fault> {
    let list = call.list_field("stats", name).filter(|list| list.len() == width).ok_or_else(|| {
        Fault::invalid(format!(
            "`stats` must have {width} values in `{name}`, one for each bin and channel; compute them from the same features"
        ))
    })?;
    let numbers = strict_cast(&list, &DataType::Float32)?;
    let is_valid = |number: &f32| number.is_finite() && (name == "mean" || *number >= 0.0);
    let numbers = numbers.as_primitive::<Float32Type>().iter().map(|it| it.filter(is_valid));
    numbers
        .collect::<Option<_>>()
        .ok_or_else(|| Fault::invalid("`stats` must hold finite numbers, and no deviation below 0"))
}
