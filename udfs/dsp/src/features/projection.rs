//! A banded matrix applied to a block of frames, with a frame in each vector lane.

use multiversion::multiversion;

/// The frames in a block.
pub(super) const LANES: usize = 16;
/// Rows that are summed side by side. This keeps the adders busy, and loads each input once.
const GROUP: usize = 4;

/// One bin of every frame in a block.
pub(super) type Lanes = [f32; LANES];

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
    /// The inputs that are read: later ones have no weight.
    pub(super) inputs: usize,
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

    pub(super) fn block(&self) -> Block {
        Block {
            input: vec![[0.0; LANES]; self.inputs],
            output: vec![[[0.0; LANES]; GROUP]; self.groups.len()],
        }
    }

    /// Projects the frames that were put into `block`.
    pub(super) fn apply<'b>(&self, block: &'b mut Block) -> &'b mut [Lanes] {
        multiply(&self.groups, &block.input, &mut block.output);
        &mut block.output.as_flattened_mut()[..self.outputs]
    }
}

/// The frames on their way through a [`Projection`].
pub(super) struct Block {
    input: Vec<Lanes>,
    output: Vec<[Lanes; GROUP]>,
}

impl Block {
    /// Puts a frame into its lane.
    pub(super) fn put<'a>(&mut self, lane: usize, frame: impl Iterator<Item = &'a f32>) {
        self.input.iter_mut().zip(frame).for_each(|(lanes, &value)| lanes[lane] = value);
    }
}

/// Takes frames out of their lanes and writes them as one channel of `[frames, bins, channels]`.
pub(super) fn take(bins: &[Lanes], channel: usize, channels: usize, into: &mut [f32]) {
    for (lane, frame) in into.chunks_exact_mut(bins.len() * channels).enumerate() {
        let values = frame.chunks_exact_mut(channels).zip(bins);
        values.for_each(|(to, lanes)| to[channel] = lanes[lane]);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn multiply(groups: &[Group], input: &[Lanes], output: &mut [[Lanes; GROUP]]) {
    for (group, output) in groups.iter().zip(output) {
        let mut sums = [[0.0; LANES]; GROUP];
        for (weights, lanes) in group.columns.iter().zip(&input[group.first..]) {
            for (sum, weight) in sums.iter_mut().zip(weights) {
                for (sum, value) in sum.iter_mut().zip(lanes) {
                    *sum += weight * value;
                }
            }
        }
        *output = sums;
    }
}
