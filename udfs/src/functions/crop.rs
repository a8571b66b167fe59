use rand::Rng;
use wavefeed_tensor::{Fault, Format, filled, seal};

use crate::function::{
    Arg, Args, Call, Definition, Draws, Group, Param, Reads, Resize, Returns, Value,
};

pub(super) static CROP: Definition = Definition {
    name: "crop",
    group: Group::Shape,
    doc: "A fixed-length excerpt, by default from a random start. If the value is stored, only the \
          excerpt is read. All crops in a row share one start time, so that features and waveforms \
          stay aligned: the start is a multiple of the largest hop, and fits the shortest value. \
          Give a crop another `draw` name to make it independent.",
    example: "crop(decode_audio(audio), seconds => 0.25)",
    params: &[
        Param::tensor("x", "A waveform or features."),
        Param::LENGTH,
        Param::word_or_number(
            "at",
            &["random", "start", "center", "end"],
            "Where to start. A number is in the unit of the length: samples or frames, or seconds with `seconds =>`.",
        )
        .or(Arg::Text("random")),
        Param::word(
            "short",
            &["pad", "repeat", "error"],
            "What to do if `x` is too short: pad it with silence, which a feed's lengths do not count; loop it; or fail.",
        )
        .or(Arg::Text("pad")),
        Param::SECONDS,
        Param::number("room", f64::MIN, f64::MAX, "The smallest `__crop_room` among aligned crops.").hide(),
        Param::number("grid", 0.0, f64::MAX, "The largest `__hop_seconds` among them.").hide(),
    ],
    draws: Draws::When(is_random),
    resize: Some(Resize { by: &["length", "seconds"], is_monotonic: true, apply: |args, x| Some(Format { frames: args.length(&x).ok()?, ..x }) }),
    run,
    ..Definition::TRANSFORM
};

/// The latest start, in seconds, at which a crop still fits.
pub(super) static CROP_ROOM: Definition = Definition {
    name: "__crop_room",
    params: &[Param::tensor("x", ""), Param::LENGTH, Param::SECONDS],
    returns: Returns::Number,
    reads: Reads::Headers,
    run: |call| {
        let format = *call.tensor("x")?.format();
        Ok(Value::Number(latest_start(&format, call.length(&format)?)))
    },
    ..Definition::TRANSFORM
};

pub(super) static HOP_SECONDS: Definition = Definition {
    name: "__hop_seconds",
    params: &[Param::tensor("x", "")],
    returns: Returns::Number,
    reads: Reads::Headers,
    run: |call| Ok(Value::Number(call.tensor("x")?.format().seconds_of(1))),
    ..Definition::TRANSFORM
};

fn is_random(args: &Args<'_>) -> bool {
    args.optional("at") == Some("random")
}

fn latest_start(format: &Format, length: usize) -> f64 {
    format.seconds_of(format.frames.saturating_sub(length))
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.tensor("x")?;
    let format = *x.format();
    if !format.has_time() {
        return Err(Fault::invalid(format!("{format} has no time axis to crop along")));
    }
    let length = call.length(&format)?;
    let cropped = Format { frames: length, ..format.exact() };
    cropped.check_size()?;

    let start = start(call, &format, length)?;
    let part = x.slice(start..format.frames.min(start + length));
    if part.format().frames == length {
        return Value::unchanged(part, call.context.packs());
    }
    let mut words = filled(cropped.values(), format.word(format.silence));
    let padding = match call.get("short") {
        "pad" => {
            part.read_words(call.context.packs(), &mut words[..part.format().values()])?;
            length - part.unpadded_frames()
        }
        "repeat" => {
            let mut whole = vec![0; format.values()];
            x.read_words(call.context.packs(), &mut whole)?;
            let looped = whole.iter().cycle().skip(start * format.frame_values());
            words.iter_mut().zip(looped).for_each(|(word, source)| *word = *source);
            0
        }
        _ => {
            let (left, unit) =
                (part.format().frames, if format.is_waveform() { "samples" } else { "frames" });
            return Err(Fault::invalid(format!(
                "{left} {unit} are too few for a crop of {length}; filter such rows out, or use short => 'pad' or 'repeat'"
            )));
        }
    };
    seal(&cropped, padding, words).map(Value::Sealed)
}

/// The crop's first frame, which is always inside the input.
fn start(call: &Call<'_>, format: &Format, length: usize) -> Result<usize, Fault> {
    if let Some(at) = call.optional::<f64>("at") {
        let start = match call.is_given("seconds") {
            true => format.frames_in(at),
            false if at.fract() == 0.0 => at as usize,
            false => {
                return Err(Fault::invalid(format!(
                    "`at` is {at}, but with `length` it counts samples or frames"
                )));
            }
        };
        return (start < format.frames).then_some(start).ok_or_else(|| {
            Fault::invalid(format!(
                "`at` is {at}, past the end of {format}; it has the unit of the length"
            ))
        });
    }
    let grid = call.optional("grid").unwrap_or(format.seconds_of(1));
    let latest = call.optional("room").unwrap_or(latest_start(format, length));
    // The tolerance keeps a whole number of hops from rounding down by one.
    let last = (latest / grid + 1e-4) as usize;
    let step = match call.get("at") {
        "start" => 0,
        "center" => last / 2,
        "end" => last,
        _ => call.rng()?.random_range(0..=last),
    };
    Ok(format.frames_in(step as f64 * grid).min(format.frames.saturating_sub(length)))
}
