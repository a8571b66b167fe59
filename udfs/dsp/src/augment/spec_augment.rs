//! SpecAugment and SpecCutout: random masks over features.

use std::ops::Range;

use rand::{Rng, RngCore};

use crate::output;

/// How many masks of each kind to draw, and the most that each may cover.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Masks {
    /// Masks over some bins of every frame.
    pub freq_masks: usize,
    /// The most bins in a frequency mask.
    pub freq_width: usize,
    /// Masks over every bin of some frames.
    pub time_masks: usize,
    /// The most frames in a time mask.
    pub time_width: usize,
    /// Masks over some bins of some frames.
    pub rectangles: usize,
    /// The most bins in a rectangle.
    pub rectangle_bins: usize,
    /// The most frames in a rectangle.
    pub rectangle_frames: usize,
    /// The value that masked elements are set to.
    pub value: f32,
}

/// Masks features of shape `[frames, bins, channels]`, the same way in each channel.
///
/// As in NeMo, a mask's width is from 0 to the maximum, and its start leaves room for the maximum.
pub fn spec_augment(
    values: &[f32],
    [frames, bins, channels]: [usize; 3],
    masks: &Masks,
    rng: &mut dyn RngCore,
) -> Vec<f32> {
    let mut masked = output::collect(values.iter().copied());
    let mut cover = |some_frames: Range<usize>, some_bins: Range<usize>| {
        for first in some_frames.map(|frame| frame * bins) {
            masked[(first + some_bins.start) * channels..(first + some_bins.end) * channels]
                .fill(masks.value);
        }
    };
    for _ in 0..masks.rectangles {
        cover(span(frames, masks.rectangle_frames, rng), span(bins, masks.rectangle_bins, rng));
    }
    for _ in 0..masks.freq_masks {
        cover(0..frames, span(bins, masks.freq_width, rng));
    }
    for _ in 0..masks.time_masks {
        cover(span(frames, masks.time_width, rng), 0..bins);
    }
    masked
}

fn span(size: usize, widest: usize, rng: &mut dyn RngCore) -> Range<usize> {
    let widest = widest.min(size);
    let start = rng.random_range(0..=size - widest);
    start..start + rng.random_range(0..=widest)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::testing::rng;

    /// The frames and the bins of 20 × 12 stereo features that are touched by one mask.
    fn extent(masks: Masks, seed: u64) -> (BTreeSet<usize>, BTreeSet<usize>) {
        let masks = Masks { value: -3.0, ..masks };
        let masked = spec_augment(&[1.0; 20 * 12 * 2], [20, 12, 2], &masks, &mut rng(seed));
        let elements: Vec<_> = (0..masked.len()).filter(|&at| masked[at] == -3.0).collect();
        let frames: BTreeSet<_> = elements.iter().map(|at| at / 24).collect();
        let bins: BTreeSet<_> = elements.iter().map(|at| at % 24 / 2).collect();
        assert_eq!(elements.len(), frames.len() * bins.len() * 2, "not a block in both channels");
        (frames, bins)
    }

    #[test]
    fn a_frequency_mask_takes_every_width_and_start() {
        let masks = Masks { freq_masks: 1, freq_width: 4, ..Masks::default() };
        let (mut widths, mut starts) = (BTreeSet::new(), BTreeSet::new());
        for (frames, bins) in (0..300).map(|seed| extent(masks, seed)) {
            assert!(frames.len() == 20 || bins.is_empty());
            widths.insert(bins.len());
            starts.extend(bins.first().copied());
        }
        assert_eq!((widths, starts), ((0..=4).collect(), (0..=8).collect()));
    }

    #[test]
    fn time_masks_and_rectangles_reach_their_widths_and_no_further() {
        let largest = |masks| {
            let sizes = (0..300).map(|seed| extent(masks, seed)).map(|(f, b)| (f.len(), b.len()));
            sizes.fold((0, 0), |most, size| (size.0.max(most.0), size.1.max(most.1)))
        };
        let none = Masks::default();
        assert_eq!(largest(none), (0, 0));
        assert_eq!(largest(Masks { time_masks: 1, time_width: 7, ..none }), (7, 12));
        assert_eq!(largest(Masks { time_masks: 1, time_width: 999, ..none }), (20, 12));
        let rectangle = Masks { rectangles: 1, rectangle_frames: 5, rectangle_bins: 3, ..none };
        assert_eq!(largest(rectangle), (5, 3));
    }
}
