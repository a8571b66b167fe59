use wavefeed_tensor::{AudioRef, Fault, Format};

use crate::function::{Arg, Call, Definition, Group, Param, Reads, Resize, Returns, Value};

pub(super) static SEGMENT: Definition = Definition {
    name: "segment",
    group: Group::Read,
    doc: "A reference to a part of a file or of another segment. It never extends past the end of \
          the outer segment. Nothing is decoded until `decode_audio`, which decodes only that \
          part.",
    example: "decode_audio(segment(audio, 0.1, 0.25))",
    params: &[
        Param::audio("audio", "The file or segment to take a part of."),
        Param::number("start", f64::MIN, f64::MAX, "Seconds from the start of `audio`.")
            .or(Arg::Number(0.0)),
        Param::number(
            "duration",
            f64::MIN,
            f64::MAX,
            "The length in seconds; by default, up to the end.",
        )
        .optional(),
    ],
    returns: Returns::Audio,
    reads: Reads::Headers,
    resize: Some(Resize {
        by: &["duration"],
        is_monotonic: true,
        apply: |args, x| {
            let most = args.optional("duration").map_or(x.frames, |seconds| x.frames_in(seconds));
            Some(Format { frames: x.frames.min(most), ..x })
        },
    }),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let part = |audio| Value::Audio(narrow(audio, call.get("start"), call.optional("duration")));
    Ok(call.audio("audio")?.map_or(Value::Null, part))
}

/// Invalid times are passed on to the decoder, which rejects only that row.
pub(super) fn narrow(audio: AudioRef<'_>, start: f64, duration: Option<f64>) -> AudioRef<'_> {
    let left = audio.duration.map(|whole| whole - start);
    let duration = duration.into_iter().chain(left).reduce(f64::min);
    let start = if start < 0.0 { start } else { audio.start.unwrap_or(0.0) + start };
    AudioRef { start: Some(start), duration, ..audio }
}
