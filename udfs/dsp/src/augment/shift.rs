//! Shifting audio or features in time.

use crate::output;

/// Moves `values` later by `frames`, or earlier when that is negative, and keeps their length.
///
/// A frame is `frame_len` values. Frames shifted past an end are lost, and `silence` fills the gap.
pub fn shift(values: &[f32], frame_len: usize, frames: i64, silence: f32) -> Vec<f32> {
    let distance = usize::try_from(frames.unsigned_abs()).unwrap_or(usize::MAX);
    let gap = distance.saturating_mul(frame_len).min(values.len());
    let mut shifted = output::with_capacity(values.len());
    if frames >= 0 {
        shifted.resize(gap, silence);
        shifted.extend_from_slice(&values[..values.len() - gap]);
    } else {
        shifted.extend_from_slice(&values[gap..]);
        shifted.resize(values.len(), silence);
    }
    shifted
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEREO: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

    #[test]
    fn moves_whole_frames_either_way() {
        assert_eq!(shift(&STEREO, 2, 1, 0.0), [0.0, 0.0, 1.0, 2.0, 3.0, 4.0]);
        assert_eq!(shift(&STEREO, 2, -2, -9.0), [5.0, 6.0, -9.0, -9.0, -9.0, -9.0]);
        assert_eq!(shift(&STEREO, 2, 0, 0.0), STEREO);
    }

    #[test]
    fn a_shift_past_the_end_leaves_silence() {
        for frames in [3, -4, i64::MAX, i64::MIN] {
            assert_eq!(shift(&STEREO, 2, frames, 0.0), [0.0; 6]);
        }
    }
}
