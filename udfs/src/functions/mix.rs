use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use wavefeed_tensor::Fault;

use super::parts::{self, MONO, PARTS, RATE};
use crate::function::{Call, Definition, Group, Nested, Param, Value};

pub(super) static MIX: Definition = Definition {
    name: "mix",
    group: Group::Shape,
    doc: "The plain sum of audio, as one waveform that lasts until the last part ends. Write \
          `mix(a, b, …)`, or give a list. Nothing is scaled or clipped. The result is null if a \
          part is, or if there are none. See [Cutting and joining](cutting.md#mixtures).",
    example: "mix(audio, gain(decode_audio(audio), -6), offsets => [0, 0.25])",
    params: &[
        PARTS,
        Param::nested(
            "offsets",
            Nested::Seconds,
            "The second at which each part starts; by default, all at 0.",
        )
        .optional(),
        RATE,
        MONO,
    ],
    run,
    ..Definition::TRANSFORM
};

const MAX_OFFSET: f64 = 1e6;

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let Some(leaves) = parts::leaves(call) else { return Ok(Value::Null) };
    let offsets = offsets(call, leaves.len())?;
    parts::add_up(call, leaves, |index, format| format.frames_in(offsets[index]))
}

fn offsets(call: &Call<'_>, parts: usize) -> Result<Vec<f64>, Fault> {
    let Some(given) = call.list("offsets") else { return Ok(vec![0.0; parts]) };
    if given.len() != parts {
        return Err(Fault::invalid(format!(
            "`offsets` must have one number for each of the {parts} parts, and it has {}",
            given.len()
        )));
    }
    let given = cast(&given, &DataType::Float64).map_err(Fault::invalid)?;
    let checked = |offset: Option<f64>| {
        offset.filter(|offset| (0.0..=MAX_OFFSET).contains(offset)).ok_or_else(|| {
            let offset = offset.map_or("NULL".into(), |offset| offset.to_string());
            Fault::invalid(format!("an offset must be from 0 to {MAX_OFFSET} s, not {offset}"))
        })
    };
    given.as_primitive::<Float64Type>().iter().map(checked).collect()
}
