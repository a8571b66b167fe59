use wavefeed_dsp::augment::{Masks, spec_augment, time_warp};
use wavefeed_tensor::Fault;

use crate::function::{Arg, Call, Definition, Draws, Group, Param, Value};

pub(super) static SPEC_AUGMENT: Definition = Definition {
    name: "spec_augment",
    group: Group::Augment,
    doc: "Masks random frequency bands, time spans and rectangles of features. As in NeMo, a \
          mask's width is drawn from 0 to the maximum width, inclusive, and its start is drawn so \
          that a mask of the maximum width would fit. Every channel gets the same masks. With \
          `time_warp`, a random frame first moves earlier or later, and the frames on both sides \
          stretch to follow; labels in time do not move with them.",
    example: "spec_augment(log_mel(decode_audio(audio)), freq_width => 15, time_width => 25, rectangles => 5)",
    params: &[
        Param::tensor("x", "Features."),
        count("freq_masks", 2.0, "The number of frequency masks."),
        width("freq_width", 27.0, "The maximum width of a frequency mask, in bins."),
        count("time_masks", 2.0, "The number of time masks."),
        width("time_width", 40.0, "The maximum width of a time mask, in frames."),
        count("rectangles", 0.0, "The number of rectangular masks."),
        width("rectangle_bins", 15.0, "The maximum size of a rectangle in bins."),
        width("rectangle_frames", 25.0, "The maximum size of a rectangle in frames."),
        Param::number("value", -1e9, 1e9, "The value that masked elements get.")
            .or(Arg::Number(0.0)),
        width("time_warp", 0.0, "The most frames by which the time warp moves a frame.").added(),
    ],
    draws: Draws::Always,
    run,
    ..Definition::TRANSFORM
};

const fn count(name: &'static str, default: f64, doc: &'static str) -> Param {
    Param::integer(name, 0, 1000, doc).or(Arg::Number(default))
}

const fn width(name: &'static str, default: f64, doc: &'static str) -> Param {
    Param::integer(name, 0, 1_000_000, doc).or(Arg::Number(default))
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (mut x, mut rng) = (call.features("x")?, call.rng()?);
    if let most @ 1.. = call.get::<usize>("time_warp") {
        let width = x.format.frame_values();
        let unpadded = call.tensor("x")?.unpadded_frames() * width;
        time_warp(&mut x.values.to_mut()[..unpadded], width, most, &mut rng);
    }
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
    call.result(x.format, spec_augment(&x.values, shape, &masks, &mut rng))
}
