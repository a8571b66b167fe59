//! Interleaves the planes that symphonia's codecs decode to.

use std::ops::Range;

use multiversion::multiversion;
use symphonia::core::audio::sample::Sample;
use symphonia::core::audio::{Audio, AudioBuffer, GenericAudioBufferRef};

use super::error::Result;
use super::pcm::{I32_SCALE, ensure_finite};

/// Appends the frames of `span` to `out`. `decoded` holds the recording from frame `first`.
pub(super) fn append(
    decoded: &GenericAudioBufferRef<'_>,
    first: u64,
    span: Range<u64>,
    out: &mut Vec<f32>,
) -> Result<()> {
    let frames = (span.start - first) as usize..(span.end - first) as usize;
    let before = out.len();
    match decoded {
        GenericAudioBufferRef::S32(planes) => {
            append_i32(planes, frames, out);
            return Ok(());
        }
        GenericAudioBufferRef::F32(planes) => interleave(planes, frames, out, |sample| sample),
        other => {
            out.resize(before + frames.len() * other.num_planes(), 0.0);
            other.slice(frames).copy_to_slice_interleaved(&mut out[before..]);
        }
    }
    ensure_finite(&out[before..])
}

#[multiversion(targets("x86_64+avx2"))]
fn append_i32(planes: &AudioBuffer<i32>, frames: Range<usize>, out: &mut Vec<f32>) {
    interleave(planes, frames, out, |sample| sample as f32 * I32_SCALE);
}

#[inline(always)]
fn interleave<S: Sample>(
    planes: &AudioBuffer<S>,
    frames: Range<usize>,
    out: &mut Vec<f32>,
    convert: impl Fn(S) -> f32,
) {
    let plane = |channel: usize| &planes[channel][frames.clone()];
    match planes.num_planes() {
        1 => out.extend(plane(0).iter().map(|&sample| convert(sample))),
        2 => {
            let pairs = plane(0).iter().zip(plane(1));
            out.extend(pairs.flat_map(|(&left, &right)| [convert(left), convert(right)]));
        }
        channels => {
            let before = out.len();
            out.resize(before + frames.len() * channels, 0.0);
            for channel in 0..channels {
                let frames = out[before..].chunks_exact_mut(channels);
                for (frame, &sample) in frames.zip(plane(channel)) {
                    frame[channel] = convert(sample);
                }
            }
        }
    }
}
