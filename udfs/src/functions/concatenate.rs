use wavefeed_tensor::{Fault, Format};

use super::parts::{self, MONO, PARTS, RATE};
use crate::function::{Arg, Call, Definition, Group, Param, Value};

pub(super) static CONCATENATE: Definition = Definition {
    name: "concatenate",
    group: Group::Shape,
    doc: "Joins audio end to end, into one waveform. Write `concatenate(a, b, …)`, or give a list, \
          as in `concatenate(array_agg(audio ORDER BY start))`. The result is null if a part is, \
          or if there are none. See [Cutting and joining](cutting.md#many-to-one).",
    example: "concatenate(audio, speed(decode_audio(audio), 1.1), gap => 0.2)",
    params: &[
        PARTS,
        Param::number("gap", 0.0, 1e6, "Seconds of silence between two parts.")
            .or(Arg::Number(0.0)),
        RATE,
        MONO,
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let Some(leaves) = parts::leaves(call) else { return Ok(Value::Null) };
    let gap = call.get("gap");
    let start = |index, so_far: &Format| match index {
        0 => 0,
        _ => so_far.frames + so_far.frames_in(gap),
    };
    parts::add_up(call, leaves, start)
}
