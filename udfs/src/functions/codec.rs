use wavefeed_dsp::augment::{Codec, codec};
use wavefeed_tensor::Fault;

use crate::function::{Arg, Call, Definition, Group, Param, Value};

pub(super) static CODEC: Definition = Definition {
    name: "codec",
    group: Group::Augment,
    doc: "Encodes a waveform with a lossy codec, and decodes it again. The result has the rate, \
          length and channels of `x`, and no delay. `mulaw` and `alaw` are the 8-bit telephone \
          laws of G.711, which clip at full scale; add `rate => 8000` for a telephone's bandwidth \
          too. Opus runs at the next of its rates, from 8,000 to 48,000 Hz.",
    example: "codec(decode_audio(audio), 'opus', kbps => 16)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::word("name", &["opus", "mulaw", "alaw"], "The codec."),
        Param::number(
            "kbps",
            6.0,
            510.0,
            "Opus's bit rate in kbit/s: for both channels of stereo, and for each channel if there are more.",
        )
        .or(Arg::Number(16.0)),
        Param::integer("rate", 1000, 768_000, "The sample rate to encode at; by default that of `x`.")
            .optional(),
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.waveform("x")?;
    let kind = match call.get("name") {
        "mulaw" => Codec::MuLaw,
        "alaw" => Codec::ALaw,
        _ => Codec::Opus { kbps: call.get("kbps") },
    };
    call.waveform_result(codec(x.signal(), kind, call.optional("rate").unwrap_or(x.format.rate))?)
}
