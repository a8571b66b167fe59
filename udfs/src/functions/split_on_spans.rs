use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use wavefeed_dsp::CutRules;
use wavefeed_tensor::{AudioRef, Fault};

use super::sound_spans::TOP_DB;
use super::windows::{MAX_WINDOWS, list_of_windows, windows_type};
use crate::function::{Arg, Args, Call, Definition, Group, Nested, Param, Reads, Returns, Value};

const AUDIO: Param = Param::audio("audio", "The file or segment to cut.");
const MIN_SECONDS: Param = Param::number(
    "min_seconds",
    0.0,
    1e6,
    "The least length of a window. Shorter sound is joined to a neighbour, or else left out.",
)
.or(Arg::Number(0.0));
const MAX_SECONDS: Param = Param::number(
    "max_seconds",
    0.01,
    1e6,
    "The greatest length of a window. Longer sound is cut at its longest pauses, or into equal \
     parts if it has none.",
)
.or(Arg::Number(30.0));
const MIN_SILENCE: Param =
    Param::number("min_silence", 0.0, 1e6, "A pause of this many seconds or more ends a window.")
        .or(Arg::Number(0.5));
const MAX_SILENCE: Param = Param::number(
    "max_silence",
    0.0,
    1e6,
    "The longest pause across which sound is joined to reach `min_seconds`.",
)
.or(Arg::Number(2.0));
const PAD: Param = Param::number(
    "pad",
    0.0,
    1e6,
    "Seconds of silence to keep on each side, as far as the neighbours and `max_seconds` allow.",
)
.or(Arg::Number(0.1));

/// The syntax pass rewrites each call as one of `split_on_spans` and one of `sound_spans`.
pub(super) static SPLIT_ON_SILENCE: Definition = Definition {
    name: "split_on_silence",
    group: Group::Read,
    doc: "Cuts audio at its pauses, into the same list as `windows` gives. It is short for \
          `split_on_spans(audio, sound_spans(audio, top_db), …)`, so changing any other argument \
          than `top_db` finds no pause again. See [Cutting and joining](cutting.md).",
    example: "split_on_silence(audio, max_seconds => 15)",
    params: &[AUDIO, MIN_SECONDS, MAX_SECONDS, MIN_SILENCE, MAX_SILENCE, PAD, TOP_DB],
    ..Definition::TRANSFORM
};

pub(super) static SPLIT_ON_SPANS: Definition = Definition {
    name: "split_on_spans",
    group: Group::Read,
    doc: "Merges, pads and cuts spans of sound, into the same list as `windows` gives. The spans \
          may come from a voice-activity function, and may overlap or be out of order. The windows \
          never overlap. Only the header is read.",
    example: "split_on_spans(audio, [{start: 0.1, duration: 0.2}], max_seconds => 15)",
    params: &[
        AUDIO,
        Param::nested(
            "spans",
            Nested::Turns,
            "The sound to keep, in seconds from the start of `audio`.",
        ),
        MIN_SECONDS,
        MAX_SECONDS,
        MIN_SILENCE,
        MAX_SILENCE,
        PAD,
    ],
    returns: Returns::Array(|args, _| {
        let is_known = |name| args.optional::<f64>(name).is_some();
        if is_known("min_seconds") && is_known("max_seconds") {
            rules(args)?;
        }
        Ok(windows_type())
    }),
    reads: Reads::Headers,
    run,
    ..Definition::TRANSFORM
};

/// Times are rounded to microseconds, which is less than a sample at any usual rate.
const TICKS_PER_SECOND: f64 = 1e6;

/// A span may start this many seconds after the audio's end, as a rounded time can.
const OVERRUN_SECONDS: f64 = 2.0;

fn ticks(seconds: f64) -> i64 {
    (seconds.clamp(-1e9, 1e9) * TICKS_PER_SECOND).round() as i64
}

fn rules(args: &Args<'_>) -> Result<CutRules, Fault> {
    let (min, max): (f64, f64) = (args.get("min_seconds"), args.get("max_seconds"));
    if min > max {
        return Err(Fault::invalid(format!(
            "`min_seconds` is {min}, which is more than the {max} of `max_seconds`"
        )));
    }
    let [min_silence, max_silence, pad] =
        ["min_silence", "max_silence", "pad"].map(|name| ticks(args.get(name)));
    Ok(CutRules { min: ticks(min), max: ticks(max), min_silence, max_silence, pad })
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (Some(audio), Some(spans)) = (call.audio("audio")?, call.list("spans")) else {
        return Ok(Value::Null);
    };
    let Some(total) = call.context.recordings.seconds(&audio)? else { return Ok(Value::Null) };
    let (rules, spans) = (rules(call)?, read_spans(&spans, &audio, total)?);
    let sound = spans.iter().map(|span| (span.end.min(ticks(total)) - span.start.max(0)) as f64);
    if sound.sum::<f64>() / rules.max as f64 > MAX_WINDOWS {
        return Err(Fault::invalid(format!(
            "{audio} would make over {MAX_WINDOWS} windows; raise `max_seconds`"
        )));
    }
    let seconds = |ticks: i64| ticks as f64 / TICKS_PER_SECOND;
    let windows = rules.windows(spans, ticks(total)).into_iter();
    let times = windows.map(|window| (seconds(window.start), seconds(window.end - window.start)));
    Ok(list_of_windows(&audio, &Vec::from_iter(times)))
}

fn read_spans(
    spans: &dyn Array,
    audio: &AudioRef<'_>,
    total: f64,
) -> Result<Vec<Range<i64>>, Fault> {
    // An empty list literal has no fields.
    let Some(spans) = spans.as_struct_opt() else { return Ok(Vec::new()) };
    let field = |name| {
        let numbers = spans.column_by_name(name).map(|column| cast(column, &DataType::Float64));
        let numbers = numbers.transpose().map_err(Fault::invalid)?;
        Ok::<_, Fault>(numbers.map(|numbers| numbers.as_primitive::<Float64Type>().clone()))
    };
    let (starts, durations) = (field("start")?, field("duration")?);
    let ends = if durations.is_none() { field("end")? } else { None };
    let span = |index: usize| {
        let [start, duration, end] = [&starts, &durations, &ends].map(|numbers| {
            numbers.as_ref().filter(|it| it.is_valid(index)).map_or(f64::NAN, |it| it.value(index))
        });
        let end = if durations.is_some() { start + duration } else { end };
        if start <= end && start <= total + OVERRUN_SECONDS {
            return Ok(ticks(start)..ticks(end));
        }
        Err(Fault::invalid(format!(
            "{audio} is {total:.3} s long, and has a span from {start} to {end}; give each span in seconds from the start of `audio`"
        )))
    };
    (0..spans.len()).filter(|&index| spans.is_valid(index)).map(span).collect()
}
