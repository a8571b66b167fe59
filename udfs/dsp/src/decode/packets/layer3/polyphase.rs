//! Joins the subbands of a frame into samples, with a time slot in each vector lane.

use std::array::from_fn;
use std::f64::consts::PI;
use std::sync::LazyLock;

use multiversion::multiversion;

use super::hybrid::Group;
use super::tables::HALF_WINDOW;
use super::transpose::{SLOT_TILES, TILE, tile};
use super::{LANES, SLOTS, SUBBANDS};

/// The slots of a frame of two granules, and of one, in whole vectors.
const WIDTH: usize = (2 * SLOTS).next_multiple_of(LANES);
const HALF_WIDTH: usize = SLOTS.next_multiple_of(LANES);
/// A sample depends on this many slots.
const TAPS: usize = 16;

/// The DCT of each slot, after those of the last [`TAPS`] slots of the previous frame.
type Transformed = [[f32; TAPS + WIDTH]; SUBBANDS];

#[repr(C, align(32))]
pub(super) struct Polyphase {
    subbands: [[f32; WIDTH]; SUBBANDS],
    transformed: Transformed,
    /// The samples by their place within a slot. The last row is spare.
    phases: [[f32; WIDTH]; SUBBANDS + 1],
    samples: [f32; WIDTH * SUBBANDS],
}

struct Constants {
    /// The factors of a DCT of `2 * n` points start at index `n`.
    secants: [f32; SUBBANDS],
    /// The weights of samples `i` and `32 - i` of a slot, which use the same outputs of the DCT.
    weights: [[[f32; 2]; TAPS]; SUBBANDS / 2 + 1],
}

static CONSTANTS: LazyLock<Constants> = LazyLock::new(|| {
    let secant = |index: usize| {
        let half = 1 << index.max(1).ilog2();
        (0.5 / (PI * (index as f64 - half as f64 + 0.5) / (2 * half) as f64).cos()) as f32
    };
    let weight = |sample: usize, tap: usize| match (sample, tap % 2) {
        (0..16, 0) => window(SUBBANDS * tap + sample),
        (16, 0) | (SUBBANDS, _) => 0.0,
        _ => -window(SUBBANDS * tap + sample),
    };
    let weights = from_fn(|low| from_fn(|tap| [weight(low, tap), weight(SUBBANDS - low, tap)]));
    Constants { secants: from_fn(secant), weights }
});

/// A value of the window as the standard prints it, to nine decimals.
fn window(index: usize) -> f32 {
    let sign = if index <= 256 || index.is_multiple_of(64) { 1 } else { -1 };
    let exact = f64::from(sign * HALF_WINDOW[index.min(512 - index)]) / 65536.0;
    ((exact * 1e9).round() / 1e9) as f32
}

impl Polyphase {
    pub(super) fn new() -> Self {
        Self {
            subbands: [[0.0; _]; _],
            transformed: [[0.0; _]; _],
            phases: [[0.0; _]; _],
            samples: [0.0; _],
        }
    }

    /// Takes the frame's first or second granule.
    pub(super) fn load(&mut self, granule: usize, groups: &[Group]) {
        for (group, rows) in groups.iter().zip(self.subbands.chunks_exact_mut(LANES)) {
            load(group, &mut rows.as_flattened_mut()[granule * SLOTS..]);
        }
    }

    /// Computes the samples of a frame of one granule or two.
    pub(super) fn run(&mut self, granules: usize) {
        let Self { subbands, transformed, phases, samples } = self;
        let (constants, slots) = (&*CONSTANTS, granules * SLOTS);
        transform(&constants.secants, subbands, slots.next_multiple_of(LANES), transformed);
        match granules {
            1 => filter::<HALF_WIDTH>(constants, transformed, phases),
            _ => filter::<WIDTH>(constants, transformed, phases),
        }
        store(phases.as_flattened(), slots, samples);
        transformed.iter_mut().for_each(|row| row.copy_within(slots..slots + TAPS, 0));
    }

    pub(super) fn samples(&self) -> &[f32] {
        &self.samples
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn load(from: &Group, into: &mut [f32]) {
    let (from, into) = (from.0.as_flattened(), &mut into[..(LANES - 1) * WIDTH + SLOTS]);
    for lane in [0, TILE] {
        for slot in SLOT_TILES {
            tile::<LANES, WIDTH>(&from[slot * LANES + lane..], &mut into[lane * WIDTH + slot..]);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn store(phases: &[f32], slots: usize, into: &mut [f32; WIDTH * SUBBANDS]) {
    let phases = &phases[..SUBBANDS * WIDTH];
    for slot in (0..WIDTH).step_by(TILE).take(slots.div_ceil(TILE)) {
        for phase in (0..SUBBANDS).step_by(TILE) {
            let from = &phases[phase * WIDTH + slot..];
            tile::<WIDTH, SUBBANDS>(from, &mut into[slot * SUBBANDS + phase..]);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn transform(
    secants: &[f32; SUBBANDS],
    subbands: &[[f32; WIDTH]; SUBBANDS],
    slots: usize,
    into: &mut Transformed,
) {
    for slot in 0..slots.min(WIDTH) {
        let outputs = dct_32(from_fn(|subband| subbands[subband][slot]), secants);
        for (row, output) in into.iter_mut().zip(outputs) {
            row[TAPS + slot] = output;
        }
    }
}

/// Defines a DCT-II from one of half the length, by Byeong Gi Lee's algorithm (1984).
macro_rules! dct {
    ($name:ident, $half_dct:ident, $half:literal) => {
        #[inline(always)]
        fn $name(x: [f32; 2 * $half], secants: &[f32; SUBBANDS]) -> [f32; 2 * $half] {
            let (mut sums, mut differences) = ([0.0; $half], [0.0; $half]);
            for low in 0..$half {
                let high = 2 * $half - 1 - low;
                sums[low] = x[low] + x[high];
                differences[low] = (x[low] - x[high]) * secants[$half + low];
            }
            let (even, odd) = ($half_dct(sums, secants), $half_dct(differences, secants));
            let mut out = [0.0; 2 * $half];
            for index in 0..$half {
                out[2 * index] = even[index];
                out[2 * index + 1] =
                    odd.get(index + 1).map_or(odd[index], |next| odd[index] + next);
            }
            out
        }
    };
}

dct!(dct_32, dct_16, 16);
dct!(dct_16, dct_8, 8);
dct!(dct_8, dct_4, 4);
dct!(dct_4, dct_2, 2);

#[inline(always)]
fn dct_2([low, high]: [f32; 2], secants: &[f32; SUBBANDS]) -> [f32; 2] {
    [low + high, (low - high) * secants[1]]
}

#[multiversion(targets("x86_64+avx2"))]
fn filter<const SLOTS: usize>(
    constants: &Constants,
    transformed: &Transformed,
    phases: &mut [[f32; WIDTH]; SUBBANDS + 1],
) {
    for (low, weights) in constants.weights.iter().enumerate() {
        let rows = [&transformed[(16 + low) % SUBBANDS], &transformed[16 - low]];
        let (mut early, mut late) = ([0.0; SLOTS], [0.0; SLOTS]);
        for (tap, [early_weight, late_weight]) in weights.iter().enumerate() {
            let row = &rows[tap % 2][TAPS - tap..][..SLOTS];
            for slot in 0..SLOTS {
                early[slot] += row[slot] * early_weight;
                late[slot] += row[slot] * late_weight;
            }
        }
        phases[low][..SLOTS].copy_from_slice(&early);
        phases[SUBBANDS - low][..SLOTS].copy_from_slice(&late);
    }
}
