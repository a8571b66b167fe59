use wavefeed_tensor::{Fault, Format, filled};

use crate::function::{Call, Function, Group, Param, Resize, Value};

pub(super) static PAD: Function = Function {
    name: "pad",
    group: Group::Shape,
    doc: "Lengthens a value at its end. A longer one passes through; `crop` gives an exact length. \
          In a feed, a row's length leaves out what was added.",
    example: "pad(decode_audio(audio), seconds => 2)",
    params: &[
        Param::tensor("x", "What to lengthen."),
        Param::LENGTH,
        Param::number(
            "value",
            -1e30,
            1e30,
            "What to add; if left out, silence, which for log-mel is not 0.",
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
    ..Function::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (x, packs) = (call.tensor("x")?, call.context.packs());
    let format = x.format();
    let padded = Format { frames: call.length(format)?, ..format.exact() };
    if padded.frames <= format.frames {
        return Value::unchanged(x, packs);
    }
    padded.check_size()?;
    let mut values = filled(padded.values(), call.optional("value").unwrap_or(format.silence));
    x.read_into(packs, &mut values[..format.values()], &mut Vec::new())?;
    Value::tensor(padded, padded.frames - x.unpadded_frames(), values)
}
