//! Interleaves the planes that symphonia's codecs decode to.

use std::ops::Range;

use multiversion::multiversion;
use symphonia::core::audio::sample::Sample;
use symphonia::core::audio::{Audio, AudioBuffer, GenericAudioBufferRef};

use super::error::Result;
use super::pcm::{I32_SCALE, ensure_finite, grow};

/// Appends the frames of `span` to `out`. `decoded` holds the recording from frame `first`.
pub(super) fn append(
    decoded: &GenericAudioBufferRef<'_>,
    first: u64,
    span: Range<u64>,
    out: &mut Vec<f32>,
) -> Result<()> {
    let frames = (span.start - first) as usize..(span.end - first) as usize;
    let out = grow(out, frames.len() * decoded.num_planes());
    match decoded {
        GenericAudioBufferRef::S32(planes) => {
            interleave_i32(planes, frames, out);
            return Ok(());
        }
        GenericAudioBufferRef::F32(planes) => interleave(planes, frames, out, |sample| sample),
        other => other.slice(frames).copy_to_slice_interleaved(&mut *out),
    }
    ensure_finite(out)
}

#[multiversion(targets("x86_64+avx2"))]
fn interleave_i32(planes: &AudioBuffer<i32>, frames: Range<usize>, out: &mut [f32]) {
    interleave(planes, frames, out, |sample| sample as f32 * I32_SCALE);
}

#[inline(always)]
fn interleave<S: Sample>(
    planes: &AudioBuffer<S>,
    frames: Range<usize>,
    out: &mut [f32],
    convert: impl Fn(S) -> f32,
) {
    let plane = |channel: usize| &planes[channel][frames.clone()];
    // With the number of channels fixed, the first two loops vectorise.
    match planes.num_planes() {
        1 => {
            for (out, &sample) in out.iter_mut().zip(plane(0)) {
                *out = convert(sample);
            }
        }
        2 => {
            let pairs = plane(0).iter().zip(plane(1));
            for (out, (&left, &right)) in out.as_chunks_mut().0.iter_mut().zip(pairs) {
                *out = [convert(left), convert(right)];
            }
        }
        channels => {
            for channel in 0..channels {
                for (frame, &sample) in out.chunks_exact_mut(channels).zip(plane(channel)) {
                    frame[channel] = convert(sample);
                }
            }
        }
    }
}
