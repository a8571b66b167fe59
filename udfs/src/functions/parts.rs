//! The waveforms that `concatenate` and `mix` put together.

use std::borrow::Cow;

use wavefeed_dsp::{Signal, mono, resample};
use wavefeed_tensor::{Fault, Format, Leaf, filled};

use crate::audio::Cancellation;
use crate::function::{Arg, Args, Call, Param, Value};

pub(super) const PARTS: Param = Param::parts(
    "x",
    "The parts, in order. Each argument without a name is one or a list of them.",
);
pub(super) const RATE: Param = Param::integer(
    "rate",
    1,
    768_000,
    "Resamples every part to this rate. Without it, the parts must have one rate.",
)
.optional();
pub(super) const MONO: Param = Param::boolean(
    "mono",
    "Mixes every part down to one channel. Without it, the parts must have as many channels.",
)
.or(Arg::Boolean(false));

/// One part, after `rate` and `mono`.
struct Part<'a> {
    format: Format,
    samples: Cow<'a, [f32]>,
    /// The frames at its end that `crop` or `pad` added.
    padding: usize,
}

/// The parts of a call, or `None` if there are none or one is null.
pub(super) fn leaves<'a>(call: &Call<'a>) -> Option<Vec<Leaf<'a>>> {
    call.leaves("x").filter(|leaves| !leaves.is_empty())
}

/// The format of a part after `rate` and `mono`.
pub(crate) fn converted_format(args: &Args<'_>, part: Format) -> Format {
    let rate = args.optional("rate").unwrap_or(part.rate);
    let frames = part.frames.saturating_mul(rate as usize).div_ceil(part.rate.max(1) as usize);
    Format::waveform(frames, if args.get("mono") { 1 } else { part.channels }, rate)
}

/// Reads the parts one at a time, and adds each to the result at the frame that `start` gives
/// from the part's index and the result's format so far.
pub(super) fn add_up<'a>(
    call: &Call<'a>,
    leaves: Vec<Leaf<'a>>,
    start: impl Fn(usize, &Format) -> usize,
) -> Result<Value<'a>, Fault> {
    let (mut result, mut samples, mut unpadded) = (None, filled(0, 0.0), 0);
    let first = name(&leaves[0], 0);
    for (index, leaf) in leaves.into_iter().enumerate() {
        let part = Part::read(call, leaf.clone())?;
        let whole = result.get_or_insert(Format { frames: 0, ..part.format });
        let (own, channels) = (&part.format, whole.channels);
        let differs = |what: String, fix| {
            let other = name(&leaf, index);
            Err(Fault::invalid(format!("{first} and {other} have {what}; pass {fix}")))
        };
        if own.rate != whole.rate {
            let what = format!("{} and {} Hz", whole.rate, own.rate);
            return differs(what, "the rate that you want, as in `rate => 16000`");
        }
        if own.channels != channels {
            return differs(format!("{channels} and {} channels", own.channels), "`mono => true`");
        }
        let (start, end_so_far) = (start(index, whole), whole.frames);
        whole.frames = end_so_far.max(start + own.frames);
        whole.check_size()?;
        unpadded = unpadded.max(start + own.frames - part.padding);

        samples.resize(end_so_far.max(start) * channels, 0.0);
        let overlap = &mut samples[start * channels..];
        let (added, appended) = part.samples.split_at(overlap.len().min(part.samples.len()));
        overlap.iter_mut().zip(added).for_each(|(sum, sample)| *sum += sample);
        samples.extend_from_slice(appended);
    }
    result.map_or(Ok(Value::Null), |whole| Value::tensor(whole, whole.frames - unpadded, samples))
}

fn name(leaf: &Leaf<'_>, index: usize) -> String {
    match leaf {
        Leaf::Reference(audio) => audio.to_string(),
        Leaf::Tensor(_) => format!("part {}", index + 1),
    }
}

impl<'a> Part<'a> {
    fn read(call: &Call<'a>, leaf: Leaf<'a>) -> Result<Self, Fault> {
        let (given, padding, mut samples) = match leaf {
            Leaf::Reference(audio) => {
                let decoded = call.context.recordings.decode(audio)?;
                let frames = decoded.signal().frames();
                (
                    Format::waveform(frames, decoded.channels, decoded.rate),
                    0,
                    decoded.samples.into(),
                )
            }
            Leaf::Tensor(tensor) if tensor.format().is_waveform() => {
                let loaded = call.load(tensor)?;
                (loaded.format, tensor.padding(), loaded.values)
            }
            Leaf::Tensor(_) => {
                return Err(Fault::invalid(
                    "its parts must be waveforms, not features; make this call before computing them",
                ));
            }
        };
        let format = converted_format(call, given);
        if format.channels != given.channels {
            let signal = Signal { samples: &samples, channels: given.channels, rate: given.rate };
            let mut cancellation = Cancellation::default();
            cancellation.add(signal);
            cancellation.count();
            samples = mono(signal).samples.into();
        }
        if format.rate != given.rate {
            let signal = Signal { samples: &samples, channels: format.channels, rate: given.rate };
            samples = resample(signal, format.rate)?.samples.into();
        }
        let unpadded = converted_format(call, Format { frames: given.frames - padding, ..given });
        Ok(Self { format, samples, padding: format.frames - unpadded.frames })
    }
}
