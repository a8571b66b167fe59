//! Turns a granule's spectrum into the samples of its subbands, with a subband in each vector lane.

use std::array::from_fn;
use std::f64::consts::PI;
use std::sync::LazyLock;

use multiversion::multiversion;

use super::side_info::Block;
use super::transpose::{SLOT_TILES, TILE, tile};
use super::{LANES, SLOTS, SUBBANDS, Spectrum};

/// The strength of each butterfly against aliasing (table B.9).
const ALIASING: [f64; 8] = [-0.6, -0.535, -0.33, -0.185, -0.095, -0.041, -0.0142, -0.0037];

const GROUPS: usize = SUBBANDS / LANES;

/// A value for each slot of [`LANES`] neighbouring subbands.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Group(pub(super) [[f32; LANES]; SLOTS]);

#[derive(Default)]
pub(super) struct Hybrid {
    samples: [Group; GROUPS],
    /// The second half of the last granule's transform.
    overlap: [Group; GROUPS],
    /// How many subbands the last granule used, and the one before it.
    used: [usize; 2],
}

struct Constants {
    alias_cosines: [f32; 8],
    alias_sines: [f32; 8],
    /// For long, start and stop blocks.
    long_windows: [[f32; 36]; 3],
    short_window: [f32; 12],
    /// The six distinct outputs of a short transform, by input.
    short_cosines: [[f32; 6]; 6],
    twiddles_18: [f32; 18],
    twiddles_9: [f32; 9],
}

static CONSTANTS: LazyLock<Constants> = LazyLock::new(|| {
    let sine = |index: usize, len: f64| (PI / len * (index as f64 + 0.5)).sin() as f32;
    let start = |index| match index {
        0..18 => sine(index, 36.0),
        18..24 => 1.0,
        24..30 => sine(index - 18, 12.0),
        _ => 0.0,
    };
    let twiddle = |index: usize, len: f64| (2.0 * (PI / len * (index as f64 + 0.5)).cos()) as f32;
    let cosine =
        |out: usize, input: usize| (PI / 24.0 * ((2 * out + 13) * (2 * input + 1)) as f64).cos();
    Constants {
        alias_cosines: ALIASING.map(|c| (1.0 / (1.0 + c * c).sqrt()) as f32),
        alias_sines: ALIASING.map(|c| (c / (1.0 + c * c).sqrt()) as f32),
        long_windows: [from_fn(|it| sine(it, 36.0)), from_fn(start), from_fn(|it| start(35 - it))],
        short_window: from_fn(|index| sine(index, 12.0)),
        short_cosines: from_fn(|out| from_fn(|input| cosine(out, input) as f32)),
        twiddles_18: from_fn(|index| twiddle(index, 36.0)),
        twiddles_9: from_fn(|index| twiddle(index, 18.0)),
    }
});

impl Hybrid {
    /// `spectrum` is zero from `lines` on.
    pub(super) fn run(
        &mut self,
        spectrum: &mut Spectrum,
        lines: usize,
        block: Block,
    ) -> &[Group; GROUPS] {
        // Aliasing reaches into one more subband.
        let used = (lines.div_ceil(SLOTS) + 1).min(SUBBANDS);
        // A subband that falls silent rings for one granule, and is cleared in the next.
        let groups = used.max(self.used[0]).max(self.used[1]).div_ceil(LANES);
        self.used = [used, self.used[0]];
        let constants = &*CONSTANTS;
        if block != Block::Short {
            reduce_aliasing(constants, &mut spectrum[..used * SLOTS]);
        }
        let [long, start, stop] = &constants.long_windows;
        let (lines, state) =
            (spectrum.as_chunks().0, self.samples.iter_mut().zip(&mut self.overlap));
        for (lines, (samples, overlap)) in lines[..groups].iter().zip(state) {
            load(lines, samples);
            match block {
                Block::Long => transform_long(constants, long, samples, overlap),
                Block::Start => transform_long(constants, start, samples, overlap),
                Block::Stop => transform_long(constants, stop, samples, overlap),
                Block::Short => transform_short(constants, samples, overlap),
            }
        }
        &self.samples
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn reduce_aliasing(constants: &Constants, spectrum: &mut [f32]) {
    let (cosines, sines) = (constants.alias_cosines, constants.alias_sines);
    // Each chunk starts eight lines below the edge between two subbands.
    for edge in spectrum[SLOTS - 8..].as_chunks_mut::<SLOTS>().0 {
        for index in 0..8 {
            let (below, above) = (edge[7 - index], edge[8 + index]);
            edge[7 - index] = below * cosines[index] - above * sines[index];
            edge[8 + index] = above * cosines[index] + below * sines[index];
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn load(lines: &[f32; LANES * SLOTS], into: &mut Group) {
    let into = into.0.as_flattened_mut();
    for lane in [0, TILE] {
        for slot in SLOT_TILES {
            tile::<SLOTS, LANES>(&lines[lane * SLOTS + slot..], &mut into[slot * LANES + lane..]);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn transform_long(
    constants: &Constants,
    window: &[f32; 36],
    samples: &mut Group,
    overlap: &mut Group,
) {
    // Separate buffers let the compiler prove that the lanes are independent.
    let (lines, mut block) = (*samples, [[0.0; LANES]; 36]);
    #[allow(clippy::needless_range_loop)]
    for lane in 0..LANES {
        let folded = dct_iv(constants, from_fn(|slot| lines.0[slot][lane]));
        for index in 0..9 {
            block[index][lane] = folded[9 + index] * window[index];
            block[17 - index][lane] = -folded[9 + index] * window[17 - index];
            block[18 + index][lane] = -folded[8 - index] * window[18 + index];
            block[35 - index][lane] = -folded[8 - index] * window[35 - index];
        }
    }
    overlap_and_add(&block, samples, overlap);
}

#[multiversion(targets("x86_64+avx2"))]
fn transform_short(constants: &Constants, samples: &mut Group, overlap: &mut Group) {
    let (weights, mut block) = (&constants.short_window, [[0.0; LANES]; 36]);
    for window in 0..3 {
        for (distinct, cosines) in constants.short_cosines.iter().enumerate() {
            let mut sums = [0.0; LANES];
            for (line, &cosine) in cosines.iter().enumerate() {
                add_scaled(&mut sums, samples.0[3 * line + window], cosine);
            }
            // The first half of a transform is odd about its middle, and the second half even.
            let (mirror, sign) =
                if distinct < 3 { (2 - distinct, -1.0) } else { (14 - distinct, 1.0) };
            let block = &mut block[6 + 6 * window..];
            add_scaled(&mut block[3 + distinct], sums, weights[3 + distinct]);
            add_scaled(&mut block[mirror], sums, sign * weights[mirror]);
        }
    }
    overlap_and_add(&block, samples, overlap);
}

#[inline(always)]
fn add_scaled(sums: &mut [f32; LANES], values: [f32; LANES], factor: f32) {
    *sums = from_fn(|lane| sums[lane] + values[lane] * factor);
}

#[inline(always)]
fn overlap_and_add(block: &[[f32; LANES]; 36], into: &mut Group, overlap: &mut Group) {
    // An odd subband's spectrum is upside down, which negating every other sample undoes.
    const SIGNS: [[f32; LANES]; 2] = [[1.0; _], [1.0, -1.0, 1.0, -1.0, 1.0, -1.0, 1.0, -1.0]];
    for slot in 0..SLOTS {
        let (earlier, signs) = (overlap.0[slot], SIGNS[slot % 2]);
        into.0[slot] = from_fn(|lane| (earlier[lane] + block[slot][lane]) * signs[lane]);
        overlap.0[slot] = block[SLOTS + slot];
    }
}

/// By Szu-Wei Lee, "Improved algorithm for efficient computation of the forward and backward MDCT
/// in MPEG audio coder" (2001): a DCT-IV is a DCT-II of twiddled inputs, and that is two of half
/// the length.
#[inline(always)]
fn dct_iv(constants: &Constants, lines: [f32; 18]) -> [f32; 18] {
    let (mut sums, mut differences) = ([0.0; 9], [0.0; 9]);
    for low in 0..9 {
        let twiddled = |index: usize| lines[index] * constants.twiddles_18[index];
        sums[low] = twiddled(low) + twiddled(17 - low);
        differences[low] = (twiddled(low) - twiddled(17 - low)) * constants.twiddles_9[low];
    }
    let (even, odd_sums) = (dct_9(sums), dct_9(differences));
    let (mut out, mut odd, mut last) = ([0.0; 18], 0.0, 0.0);
    for index in 0..9 {
        odd = odd_sums[index] - odd;
        out[2 * index] = even[index] / 2.0 - last;
        last = odd / 2.0 - out[2 * index];
        out[2 * index + 1] = last;
    }
    out
}

/// A DCT-II in which every output but the first is doubled.
#[inline(always)]
fn dct_9(x: [f32; 9]) -> [f32; 9] {
    // Twice the cosines of 10°, 20° and so on to 80°.
    const COS_10: f32 = 1.969_615_5;
    const COS_20: f32 = 1.879_385_2;
    const COS_30: f32 = 1.732_050_8;
    const COS_40: f32 = 1.532_088_9;
    const COS_50: f32 = 1.285_575_3;
    const COS_70: f32 = 0.684_040_3;
    const COS_80: f32 = 0.347_296_36;
    let [a, b, c, d] = [x[0] + x[8], x[1] + x[7], x[2] + x[6], x[3] + x[5]];
    let (outer, inner, base) = (d + c + a, x[4] + b, 2.0 * x[4] - b);
    let (p, q, r) = ((c - a) * COS_20, (a - d) * COS_80, (c - d) * COS_40);
    let even = [inner + outer, r - (base + p), base - p - q, outer - 2.0 * inner, base + q + r];

    let [a, b, c, d] = [x[0] - x[8], x[1] - x[7], x[2] - x[6], x[3] - x[5]];
    let base = b * COS_30;
    let (p, q, r) = ((a + c) * COS_70, (a + d) * COS_10, (c - d) * COS_50);
    let odd = [r + (base + q), (a - (c + d)) * COS_30, q - (base + p), r - (base - p)];
    [even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3], even[4]]
}
