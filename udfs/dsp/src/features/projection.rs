//! A banded matrix applied to a block of frames, with a frame in each vector lane.

use multiversion::multiversion;
use wide::f32x4;

use super::lanes::{LANES, Lanes, TILE};
use crate::channels::write_channel;

/// The rows that are summed together, which keeps the CPU's adders busy and loads each input once.
const GROUP: usize = TILE;

/// A row of a matrix: zeros, then weights from column `first` on, then zeros.
pub(super) struct Row {
    pub(super) first: usize,
    pub(super) weights: Vec<f64>,
}

impl Row {
    fn end(&self) -> usize {
        self.first + self.weights.len()
    }

    fn at(&self, column: usize) -> f32 {
        column.checked_sub(self.first).and_then(|i| self.weights.get(i)).map_or(0.0, |&w| w as f32)
    }
}

/// Neighbouring rows, over the columns that any of them uses.
struct Group {
    first: usize,
    columns: Vec<[f32; GROUP]>,
}

pub(super) struct Projection {
    groups: Vec<Group>,
    /// The number of inputs that are read. Later inputs have zero weight.
    inputs: usize,
    pub(super) outputs: usize,
}

impl Projection {
    pub(super) fn new(rows: &[Row]) -> Self {
        let group = |rows: &[Row]| {
            let first = rows.iter().map(|row| row.first).min().unwrap_or(0);
            let end = rows.iter().map(Row::end).max().unwrap_or(0);
            let weights = |at| std::array::from_fn(|i| rows.get(i).map_or(0.0, |row| row.at(at)));
            Group { first, columns: (first..end).map(weights).collect() }
        };
        Self {
            groups: rows.chunks(GROUP).map(group).collect(),
            inputs: rows.iter().map(Row::end).max().unwrap_or(0).max(1),
            outputs: rows.len(),
        }
    }

    /// A block with room for at least `inputs` inputs, even if the projection reads fewer.
    pub(super) fn block(&self, inputs: usize) -> Block {
        Block {
            inputs: self.inputs,
            input: Transposer::new(self.inputs.max(inputs)),
            output: Transposer::new(self.outputs),
        }
    }

    /// Projects the block, and fills one channel of `into`, which is `[frames, outputs, channels]`.
    pub(super) fn apply(
        &self,
        block: &mut Block,
        channel: usize,
        channels: usize,
        into: &mut [f32],
    ) {
        let Block { input, output, .. } = block;
        multiply(&self.groups, input.lanes.as_flattened(), &mut output.lanes);
        lanes_to_frames(output);
        for (lane, frame) in into.chunks_exact_mut(self.outputs * channels).enumerate() {
            write_channel(output.frame(lane), channel, channels, frame);
        }
    }
}

/// The input and output buffers of a [`Projection`], for one block of frames.
pub(super) struct Block {
    inputs: usize,
    input: Transposer,
    output: Transposer,
}

impl Block {
    /// The inputs, bin by bin.
    pub(super) fn lanes(&mut self) -> &mut [Lanes] {
        self.input.lanes.as_flattened_mut()
    }

    /// Sets the inputs of the first `count` lanes, frame by frame.
    pub(super) fn fill(&mut self, count: usize, mut write: impl FnMut(usize, &mut [f32])) {
        (0..count).for_each(|lane| write(lane, &mut self.input.frame(lane)[..self.inputs]));
        frames_to_lanes(&mut self.input);
    }
}

/// A block in frame-major and in bin-major order, transposed between the two in 4 by 4 tiles.
struct Transposer {
    frames: Vec<f32x4>,
    lanes: Vec<[Lanes; GROUP]>,
}

impl Transposer {
    fn new(bins: usize) -> Self {
        let groups = bins.div_ceil(GROUP);
        Self { frames: vec![f32x4::ZERO; LANES * groups], lanes: vec![Default::default(); groups] }
    }

    fn frame(&mut self, lane: usize) -> &mut [f32] {
        let groups = self.lanes.len();
        bytemuck::cast_slice_mut(&mut self.frames[lane * groups..][..groups])
    }

    #[inline(always)]
    fn each_tile(&mut self, visit: impl Fn([&mut f32x4; 4], [&mut f32x4; 4])) {
        let groups = self.lanes.len();
        for (quarter, frames) in self.frames.chunks_exact_mut(4 * groups).enumerate() {
            let (early, late) = frames.split_at_mut(2 * groups);
            let ((a, b), (c, d)) = (early.split_at_mut(groups), late.split_at_mut(groups));
            for ((((a, b), c), d), bins) in a.iter_mut().zip(b).zip(c).zip(d).zip(&mut self.lanes) {
                visit([a, b, c, d], bins.each_mut().map(|bin| bin.tile(quarter)));
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn frames_to_lanes(transposer: &mut Transposer) {
    transposer.each_tile(|[a, b, c, d], [e, f, g, h]| {
        [*e, *f, *g, *h] = f32x4::transpose([*a, *b, *c, *d])
    });
}

#[multiversion(targets("x86_64+avx2"))]
fn lanes_to_frames(transposer: &mut Transposer) {
    transposer.each_tile(|[a, b, c, d], [e, f, g, h]| {
        [*a, *b, *c, *d] = f32x4::transpose([*e, *f, *g, *h])
    });
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn multiply(groups: &[Group], input: &[Lanes], output: &mut [[Lanes; GROUP]]) {
    for (group, output) in groups.iter().zip(output) {
        let mut sums = [Lanes::default(); GROUP];
        for (weights, lanes) in group.columns.iter().zip(&input[group.first..]) {
            for (sum, weight) in sums.iter_mut().zip(weights) {
                for (sum, value) in sum.0.iter_mut().zip(&lanes.0) {
                    *sum += weight * value;
                }
            }
        }
        *output = sums;
    }
}
