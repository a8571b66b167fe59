use wavefeed_dsp::augment::shift;
use wavefeed_tensor::Fault;

use crate::function::{Call, Function, Group, Param, Value};

pub(super) static SHIFT: Function = Function {
    name: "shift",
    group: Group::Augment,
    doc: "Moves a waveform or features later in time, or earlier by a negative amount. The length \
          stays the same: what moves past an end is lost, and silence fills the gap.",
    example: "shift(decode_audio(audio), seconds => uniform(-0.005, 0.005))",
    params: &[
        Param::tensor("x", "A waveform or features."),
        Param::integer("length", -FURTHEST, FURTHEST, "How far, in samples or frames.").optional(),
        Param::number("seconds", -1e6, 1e6, "How far in seconds, in place of `length`.").optional(),
    ],
    run,
    ..Function::TRANSFORM
};

const FURTHEST: i64 = u32::MAX as i64;

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let tensor = call.tensor("x")?;
    let x = call.load(tensor)?;
    let frames: i64 = match (call.optional("length"), call.optional::<f64>("seconds")) {
        (Some(frames), None) => frames,
        (None, Some(seconds)) => x.format.frames_in(seconds.abs()) as i64 * seconds.signum() as i64,
        _ => {
            return Err(Fault::invalid(
                "give either `length`, in samples or frames, or `seconds =>`",
            ));
        }
    };
    // Sound that moves later takes the place of padding.
    let padding = tensor.padding().saturating_sub(frames.max(0) as usize);
    let values = shift(&x.values, x.format.frame_values(), frames, x.format.silence);
    Value::tensor(x.format, padding, values)
}
