use wavefeed_dsp::augment::{Masks, spec_augment};
use wavefeed_tensor::Fault;

use crate::function::{Arg, Call, Draws, Function, Group, Param, Value};

pub(super) static SPEC_AUGMENT: Function = Function {
    name: "spec_augment",
    group: Group::Augment,
    doc: "Masks random bands, spans of time and rectangles of features. As in NeMo, a mask's width \
          is drawn from 0 to its most, both included, and its start from the places that leave room \
          for that most. Every channel gets the same masks.",
    example: "spec_augment(log_mel(decode_audio(audio)), freq_width => 15, time_width => 25, rectangles => 5)",
    params: &[
        Param::tensor("x", "Features."),
        count("freq_masks", 2.0, "How many masks cover some bins of every frame."),
        width("freq_width", 27.0, "The most bins in one of those."),
        count("time_masks", 2.0, "How many masks cover every bin of some frames."),
        width("time_width", 40.0, "The most frames in one of those."),
        count("rectangles", 0.0, "How many masks cover some bins of some frames."),
        width("rectangle_bins", 15.0, "The most bins in a rectangle."),
        width("rectangle_frames", 25.0, "The most frames in a rectangle."),
        Param::number("value", -1e9, 1e9, "What a masked cell holds.").or(Arg::Number(0.0)),
    ],
    draws: Draws::Always,
    run,
    ..Function::TRANSFORM
};

const fn count(name: &'static str, default: f64, doc: &'static str) -> Param {
    Param::integer(name, 0, 1000, doc).or(Arg::Number(default))
}

const fn width(name: &'static str, default: f64, doc: &'static str) -> Param {
    Param::integer(name, 0, 1_000_000, doc).or(Arg::Number(default))
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.features("x")?;
    let masks = Masks {
        freq_masks: call.get("freq_masks"),
        freq_width: call.get("freq_width"),
        time_masks: call.get("time_masks"),
        time_width: call.get("time_width"),
        rectangles: call.get("rectangles"),
        rectangle_bins: call.get("rectangle_bins"),
        rectangle_frames: call.get("rectangle_frames"),
        value: call.get("value"),
    };
    let shape = [x.format.frames, x.format.bins, x.format.channels];
    call.result(x.format, spec_augment(&x.values, shape, &masks, &mut call.rng()?))
}
