use wavefeed_tensor::{Fault, Format, filled, seal};

use crate::function::{Call, Definition, Group, Param, Resize, Value};

pub(super) static PAD: Definition = Definition {
    name: "pad",
    group: Group::Shape,
    doc: "Pads a value at its end to a minimum length. A longer value is returned unchanged; use \
          `crop` for an exact length. In a feed, a row's length does not count the padding.",
    example: "pad(decode_audio(audio), seconds => 2)",
    params: &[
        Param::tensor("x", "A waveform or features."),
        Param::LENGTH,
        Param::number(
            "value",
            -1e30,
            1e30,
            "The padding value. The default is silence, which is not 0 for log-mel.",
        )
        .optional(),
        Param::SECONDS,
    ],
    resize: Some(Resize {
        by: &["length", "seconds"],
        is_monotonic: true,
        apply: |args, x| Some(Format { frames: x.frames.max(args.length(&x).ok()?), ..x }),
    }),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (x, packs) = (call.tensor("x")?, call.context.packs());
    let format = x.format();
    let padded = Format { frames: call.length(format)?, ..format.exact() };
    if padded.frames <= format.frames {
        return Value::unchanged(x, packs);
    }
    padded.check_size()?;
    let mut words =
        filled(padded.values(), format.word(call.optional("value").unwrap_or(format.silence)));
    x.read_words(packs, &mut words[..format.values()])?;
    seal(&padded, padded.frames - x.unpadded_frames(), words).map(Value::Sealed)
}
