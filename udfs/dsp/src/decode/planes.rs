//! Interleaves the planar (one buffer per channel) output of codecs.

use std::ops::Range;

use multiversion::multiversion;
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
        GenericAudioBufferRef::F32(planes) => interleave_f32(planes, frames, out),
        other => other.slice(frames).copy_to_slice_interleaved(&mut *out),
    }
    ensure_finite(out)
}

#[multiversion(targets("x86_64+avx2"))]
fn interleave_i32(planes: &AudioBuffer<i32>, frames: Range<usize>, out: &mut [f32]) {
    let plane = |channel: usize| &planes[channel][frames.clone()];
    interleave(planes.num_planes(), plane, |sample: i32| sample as f32 * I32_SCALE, out);
}

fn interleave_f32(planes: &AudioBuffer<f32>, frames: Range<usize>, out: &mut [f32]) {
    let plane = |channel: usize| &planes[channel][frames.clone()];
    interleave(planes.num_planes(), plane, |sample: f32| sample, out);
}

/// Fills `out` from each channel's `plane`. Inlined, to get the caller's vector instructions.
#[inline(always)]
pub(super) fn interleave<'a, S: Copy + 'a, T>(
    channels: usize,
    plane: impl Fn(usize) -> &'a [S],
    convert: impl Fn(S) -> T,
    out: &mut [T],
) {
    // With the number of channels fixed, the first two loops vectorise.
    match channels {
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
        _ => {
            for channel in 0..channels {
                for (frame, &sample) in out.chunks_exact_mut(channels).zip(plane(channel)) {
                    frame[channel] = convert(sample);
                }
            }
        }
    }
}
