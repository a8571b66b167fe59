//! SpecAugment's time warp.

use rand::{Rng, RngCore};

/// Moves a random frame of `[frames, width]` by up to `most` frames either way, and stretches the
/// frames on both sides linearly to follow. The first and last frames stay. A clip that is too
/// short for `most` is warped less.
pub fn time_warp(values: &mut [f32], width: usize, most: usize, rng: &mut dyn RngCore) {
    let frames = values.len() / width;
    let most = most.min(frames.saturating_sub(3) / 2);
    if most == 0 {
        return;
    }
    let last = frames - 1;
    let from = rng.random_range(most + 1..last - most);
    let to = rng.random_range(from - most..=from + most);
    let original = values.to_vec();
    for (frame, warped) in values.chunks_exact_mut(width).enumerate().take(last) {
        let source = match frame.checked_sub(to) {
            None => (frame * from) as f64 / to as f64,
            Some(past) => from as f64 + (past * (last - from)) as f64 / (last - to) as f64,
        };
        let (before, after) = original[source as usize * width..].split_at(width);
        let share = source.fract() as f32;
        for ((value, before), after) in warped.iter_mut().zip(before).zip(after) {
            *value = before + share * (after - before);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::testing::rng;

    /// Each frame's value is its number, so the result shows where each frame was read.
    fn sources(frames: usize, most: usize, seed: u64) -> Vec<f32> {
        let mut values = Vec::from_iter((0..frames).flat_map(|at| [at as f32, -(at as f32)]));
        time_warp(&mut values, 2, most, &mut rng(seed));
        assert!(values.chunks(2).all(|frame| frame[0] == -frame[1]));
        values.into_iter().step_by(2).collect()
    }

    #[test]
    fn one_frame_moves_by_up_to_the_limit_and_the_rest_follow_evenly() {
        let mut moves = BTreeSet::new();
        for sources in (0..200).map(|seed| sources(30, 4, seed)) {
            assert_eq!((sources[0], sources[29]), (0.0, 29.0));
            assert!(sources.is_sorted_by(|a, b| a < b));
            let bends = sources.windows(3).filter(|it| (it[0] + it[2] - 2.0 * it[1]).abs() > 1e-4);
            assert!(bends.count() <= 1);
            let shifts = (0..30u8).zip(&sources).map(|(at, source)| f32::from(at) - source);
            moves.insert(shifts.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap() as i32);
        }
        assert_eq!(moves, (-4..=4).collect());
    }

    #[test]
    fn a_short_clip_is_warped_less_or_not_at_all() {
        assert_eq!(sources(4, 80, 1), [0.0, 1.0, 2.0, 3.0]);
        for frames in 0..12 {
            assert!((0..20).all(|seed| sources(frames, 80, seed).is_sorted_by(|a, b| a < b)));
        }
    }
}
