use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use wavefeed_tensor::{AudioRef, AudioRefBuilder, Fault};

use super::segment::narrow;
use crate::function::{Arg, Call, Definition, Group, Param, Reads, Returns, Value};

pub(super) static WINDOWS: Definition = Definition {
    name: "windows",
    group: Group::Read,
    doc: "Cuts audio into a list of `{index, start, duration, audio}` windows, which `unnest` \
          turns into rows. `index` counts from 0 and `start` is relative to the start of `audio`, \
          so `segment(other, w.start, w.duration)` is the same window of a parallel recording. \
          Only the header is read.",
    example: "windows(audio, 0.2, hop => 0.1)",
    params: &[
        Param::audio("audio", "The file or segment to cut."),
        Param::number("seconds", 1e-3, 1e6, "The length of a window."),
        Param::number(
            "hop",
            1e-3,
            1e6,
            "Seconds from one window to the next; `seconds` if left out.",
        )
        .optional(),
        Param::number("offset", 0.0, 1e9, "Seconds before the first window.").or(Arg::Number(0.0)),
        Param::word(
            "tail",
            &["drop", "keep", "shift"],
            "What to do with audio after the last full window: drop it, keep it as a shorter \
             window, or add a full window that is shifted back to end where the audio ends.",
        )
        .or(Arg::Text("drop")),
    ],
    returns: Returns::Array(|_, _| Ok(windows_type())),
    reads: Reads::Headers,
    run,
    ..Definition::TRANSFORM
};

pub(super) const MAX_WINDOWS: f64 = 1e7;

/// In seconds: far less than one sample, and far more than the rounding error of adding times.
const TOLERANCE: f64 = 1e-7;

fn fields() -> Fields {
    let (index, time) = (DataType::Int64, DataType::Float64);
    [
        ("index", index),
        ("start", time.clone()),
        ("duration", time),
        ("audio", AudioRef::data_type()),
    ]
    .into_iter()
    .map(|(name, data_type)| Field::new(name, data_type, true))
    .collect()
}

fn item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(fields()), true))
}

pub(super) fn windows_type() -> DataType {
    DataType::List(item())
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let Some(audio) = call.audio("audio")? else { return Ok(Value::Null) };
    let Some(total) = call.context.recordings.seconds(&audio)? else { return Ok(Value::Null) };
    let (length, offset): (f64, f64) = (call.get("seconds"), call.get("offset"));
    let hop = call.optional("hop").unwrap_or(length);

    let full = (((total - offset - length + TOLERANCE) / hop).floor() + 1.0).max(0.0);
    if full > MAX_WINDOWS {
        return Err(Fault::invalid(format!(
            "{audio} would make over {MAX_WINDOWS} windows; raise `hop`"
        )));
    }
    let mut spans: Vec<_> =
        (0..full as usize).map(|index| (offset + index as f64 * hop, length)).collect();
    let covered = spans.last().map_or(offset, |(start, _)| start + length);
    let next = offset + full * hop;
    match call.get("tail") {
        _ if covered.max(next) + TOLERANCE >= total => {}
        "keep" => spans.push((next, total - next)),
        "shift" => spans.push((offset.max(total - length), length.min(total - offset))),
        _ => {}
    }
    Ok(list_of_windows(&audio, &spans))
}

/// The windows of `audio` with these starts and durations.
pub(super) fn list_of_windows<'a>(audio: &AudioRef<'_>, spans: &[(f64, f64)]) -> Value<'a> {
    let mut references = AudioRefBuilder::default();
    for &(start, duration) in spans {
        references.push(Some(&narrow(audio.clone(), start, Some(duration))));
    }
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(0..spans.len() as i64)),
        Arc::new(Float64Array::from_iter_values(spans.iter().map(|span| span.0))),
        Arc::new(Float64Array::from_iter_values(spans.iter().map(|span| span.1))),
        references.finish(),
    ];
    let windows = Arc::new(StructArray::new(fields(), columns, None));
    let offsets = OffsetBuffer::from_lengths([spans.len()]);
    Value::Array(Arc::new(ListArray::new(item(), offsets, windows, None)))
}
