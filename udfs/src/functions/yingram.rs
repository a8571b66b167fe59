use wavefeed_dsp::voice::{YingramOptions, yingram};
use wavefeed_tensor::{Fault, Format};

use super::spectral;
use crate::function::{Arg, Call, Definition, Group, Param, Resize, Value};

pub(super) static YINGRAM: Definition = Definition {
    name: "yingram",
    group: Group::Features,
    doc: "NANSY's Yingram, `[frames, notes]`: YIN's normalised difference at the period of each MIDI \
          note. It is near 0 where the audio repeats at that period, and 1 in silence. `n` samples give \
          `ceil((n - window_length) / hop)` frames, and at least one. The defaults are NANSY's, for \
          22,050 Hz; a higher rate needs a longer window or a higher lowest note.",
    example: "yingram(resample(mono(decode_audio(audio)), 22050), lowest_note => 24, highest_note => 73)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::integer(
            "window_length",
            2,
            1 << 17,
            "The frame length in samples, which must exceed the lowest note's period.",
        )
        .or(Arg::Number(2048.0)),
        Param::integer("hop", 1, 1 << 20, "Samples from one frame to the next.")
            .or(Arg::Number(256.0)),
        Param::integer("lowest_note", 0, 127, "The MIDI note of the first bin; 69 is 440 Hz.")
            .or(Arg::Number(5.0)),
        Param::integer("highest_note", 0, 127, "The MIDI note of the last bin.")
            .or(Arg::Number(84.0)),
    ],
    resize: Some(Resize {
        by: &["window_length", "hop"],
        is_monotonic: false,
        apply: |args, x| {
            let hop: u32 = args.optional("hop").filter(|&hop| hop > 0)?;
            let frames = x.frames.saturating_sub(args.get("window_length")).div_ceil(hop as usize);
            Some(Format { frames: frames.max(1), hop, ..x })
        },
    }),
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    let options = YingramOptions {
        window_length: call.get("window_length"),
        hop: call.get("hop"),
        lowest_note: call.get("lowest_note"),
        highest_note: call.get("highest_note"),
    };
    spectral::value(call, yingram(x.signal(), options)?, x.format)
}
