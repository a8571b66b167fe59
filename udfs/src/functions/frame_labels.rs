use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StructArray};
use arrow::datatypes::{DataType, Float64Type};
use wavefeed_tensor::{Encoding, Fault, Format, Scale, filled, seal};

use crate::function::{
    Arg, Args, Call, Definition, Group, Nested, Param, Resize, Value, strict_cast,
};

pub(super) static FRAME_LABELS: Definition = Definition {
    name: "frame_labels",
    group: Group::Label,
    doc: "Labels each frame of `x` from a list of timed turns, such as speakers, words or phones. \
          The result has the time base of `x`, so `crop` cuts both alike. It is `[frames]`, with 1 \
          in any turn and 0 elsewhere. With `classes` it is `[frames, classes]`, with a 1 for each \
          class that is active. With `indices => true` it is `[frames]` of integers: the class of \
          the turn, or of the turn that started last where turns overlap. Frame `t` is in a turn \
          if the time of `t + 0.5` hops is. No sample of `x` is read.",
    example: "frame_labels(decode_audio(audio), [{start: 0.1, duration: 0.2, speaker: 'bo'}], ['al', 'bo'], hop => 160)",
    params: &[
        Param::tensor("x", "The waveform or features, before any random crop or change of speed."),
        Param::nested("turns", Nested::Turns, "The turns, with times in seconds."),
        Param::nested(
            "classes",
            Nested::Classes,
            "The labels in order. A label that is not listed is an error.",
        )
        .optional(),
        Param::text(
            "field",
            "The field with a turn's label; by default the first of `label`, `speaker`, `word` and `text` that the turns have.",
        )
        .optional(),
        Param::integer("hop", 1, 1 << 20, "Samples from one frame to the next; by default as in `x`.")
            .optional(),
        Param::number(
            "offset",
            -1e9,
            1e9,
            "The time at which `x` starts, such as a segment's `start`. Without it, a turn after the end of `x` is an error.",
        )
        .optional(),
        Param::boolean(
            "indices",
            "Whether to give class indices. Without `classes`, the labels must be those indices.",
        )
        .or(Arg::Boolean(false)),
        Param::integer(
            "background",
            -1_000_000,
            1_000_000,
            "With `indices`, the value outside the turns and in padding.",
        )
        .or(Arg::Number(-1.0)),
    ],
    resize: Some(Resize { by: &["hop"], is_monotonic: false, apply: |args, x| Some(framed(args, x)) }),
    run,
    ..Definition::TRANSFORM
};

const LABEL_FIELDS: [&str; 4] = ["label", "speaker", "word", "text"];

/// How many seconds after the end of `x` a turn may start without showing that it has another clock.
const OVERRUN: f64 = 0.5;

/// In frames: keeps the rounding of `start + duration` from leaving a gap before the next turn.
const TOLERANCE: f64 = 1e-6;

fn framed(args: &Args<'_>, x: Format) -> Format {
    let hop = args.optional("hop").unwrap_or(x.hop).max(1);
    let frames = x.frames.saturating_mul(x.hop as usize).div_ceil(hop as usize);
    let plain = Format::waveform(frames, 1, x.rate);
    Format { scale: Scale::Series, hop, ..plain }
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.tensor("x")?;
    if !x.format().has_time() {
        return Err(Fault::invalid(format!("{} has no time axis to label", x.format())));
    }
    let (classes, gives_indices): (_, bool) = (call.classes()?, call.get("indices"));
    let mut format = framed(call, *x.format());
    match &classes {
        _ if gives_indices => {
            (format.encoding, format.silence) = (Encoding::I32, call.get("background"))
        }
        Some(classes) => (format.scale, format.bins) = (Scale::Other, classes.count),
        None => {}
    }
    format.check_size()?;
    let heard = framed(call, Format { frames: x.unpadded_frames(), ..*x.format() });

    let mut words = filled(format.values(), format.word(format.silence));
    let turns = call.list("turns").filter(|turns| !turns.is_empty());
    if let Some(turns) = turns {
        let turns = turns.as_struct_opt().ok_or_else(|| Fault::invalid("a turn is null"))?;
        let labels =
            (gives_indices || classes.is_some()).then(|| labels(call, turns)).transpose()?;
        for (turn, frames) in spans(call, turns, &heard)? {
            let index = match labels.as_ref().map(|labels| labels.as_string::<i32>()) {
                None => 0,
                Some(labels) if labels.is_null(turn) => {
                    return Err(Fault::invalid(format!("turn {} has no label", turn + 1)));
                }
                Some(labels) => match &classes {
                    Some(classes) => classes.index(labels.value(turn))?,
                    None => own_index(labels.value(turn))?,
                },
            };
            if gives_indices {
                words[frames].fill(index as u32);
            } else {
                frames.for_each(|frame| words[frame * format.bins + index] = format.word(1.0));
            }
        }
    }
    seal(&format, format.frames - heard.frames, words).map(Value::Sealed)
}

fn own_index(label: &str) -> Result<usize, Fault> {
    label.parse::<i32>().ok().and_then(|index| usize::try_from(index).ok()).ok_or_else(|| {
        Fault::invalid(format!(
            "the label '{label}' is no index; give `classes`, or label the turns with class_index"
        ))
    })
}

/// Each turn's label, as text.
fn labels(call: &Call<'_>, turns: &StructArray) -> Result<ArrayRef, Fault> {
    let labels = match call.optional::<&str>("field") {
        Some(field) => turns.column_by_name(field),
        None => LABEL_FIELDS.into_iter().find_map(|field| turns.column_by_name(field)),
    };
    let labels = labels.ok_or_else(|| {
        let fields = turns.column_names().join(", ");
        Fault::invalid(format!("`field` must name the turns' label, one of {fields}"))
    })?;
    strict_cast(labels, &DataType::Utf8)
}

/// The position and the frames of each turn that has any, in the order of the turns' starts.
fn spans(
    call: &Call<'_>,
    turns: &StructArray,
    format: &Format,
) -> Result<Vec<(usize, Range<usize>)>, Fault> {
    let times = |name| -> Result<Float64Array, Fault> {
        Ok(match turns.column_by_name(name).filter(|times| times.data_type().is_numeric()) {
            Some(times) => {
                strict_cast(times, &DataType::Float64)?.as_primitive::<Float64Type>().clone()
            }
            None => Float64Array::new_null(turns.len()),
        })
    };
    let (starts, durations, ends) = (times("start")?, times("duration")?, times("end")?);
    let offset: Option<f64> = call.optional("offset");
    let frame = |time: f64| {
        let hops = (time - offset.unwrap_or(0.0)) / format.seconds_of(1);
        ((hops - 0.5 - TOLERANCE).ceil() as usize).min(format.frames)
    };
    let mut spans = Vec::new();
    for (turn, ((start, duration), end)) in starts.iter().zip(&durations).zip(&ends).enumerate() {
        let end = start.zip(duration).map(|(start, duration)| start + duration).or(end);
        let span = start.zip(end).filter(|(start, end)| turns.is_valid(turn) && start <= end);
        let Some((start, end)) = span else {
            return Err(Fault::invalid(format!(
                "turn {} lacks a time, or ends before it starts",
                turn + 1
            )));
        };
        if offset.is_none() && start > format.seconds() + OVERRUN {
            return Err(Fault::invalid(format!(
                "a turn starts at {start} s, and `x` ends at {} s; if `x` is part of a recording, give its start as `offset`",
                format.seconds()
            )));
        }
        spans.extend(Some((turn, frame(start)..frame(end))).filter(|(_, it)| !it.is_empty()));
    }
    spans.sort_by(|a, b| starts.value(a.0).total_cmp(&starts.value(b.0)));
    Ok(spans)
}
