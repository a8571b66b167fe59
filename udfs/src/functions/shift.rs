use wavefeed_dsp::augment::shift;
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Param, Value};

pub(super) static SHIFT: Definition = Definition {
    name: "shift",
    group: Group::Augment,
    doc: "Shifts a waveform or features later in time, or earlier if the amount is negative. The \
          length stays the same: whatever moves past an end is dropped, and silence fills the gap.",
    example: "shift(decode_audio(audio), seconds => uniform(-0.005, 0.005))",
    params: &[
        Param::tensor("x", "A waveform or features."),
        Param::integer("length", -MAX_SHIFT, MAX_SHIFT, "The shift in samples or frames.")
            .optional(),
        Param::number("seconds", -1e6, 1e6, "The shift in seconds, instead of `length`.")
            .optional(),
    ],
    run,
    ..Definition::TRANSFORM
};

const MAX_SHIFT: i64 = u32::MAX as i64;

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
    // Audio that is shifted later overwrites the padding.
    let padding = tensor.padding().saturating_sub(frames.max(0) as usize);
    let values = shift(&x.values, x.format.frame_values(), frames, x.format.silence);
    Value::tensor(x.format, padding, values)
}
