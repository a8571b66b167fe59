//! The speaker network: ECAPA-TDNN (Desplanques and others, 2020) over a hidden state.

use burn::module::Module;
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig};
use burn::tensor::activation::{relu, sigmoid, softmax};
use burn::tensor::{Device, Tensor};

use super::{conv, for_all_frames, pointwise};
use crate::layers::{Conv, Pass};

/// The number of slices that a Res2 convolution divides its channels into.
const SCALE: usize = 8;
const DILATIONS: [usize; 3] = [2, 3, 4];

#[derive(Module, Debug)]
pub(super) struct Ecapa {
    entry: Unit,
    blocks: Vec<Block>,
    /// One convolution in three groups, each of which takes one block's output.
    groups: Vec<Conv>,
    attention_in: Conv,
    attention_out: Conv,
    pooled_norm: BatchNorm,
    embed: Linear,
    embedding_norm: BatchNorm,
}

impl Ecapa {
    pub(super) fn embedding_size(width: usize) -> usize {
        3 * width.div_ceil(2)
    }

    pub(super) fn new(inputs: usize, width: usize, device: &Device) -> Self {
        let channels = SCALE * width.div_ceil(2);
        let (joined, embedding) = (DILATIONS.len() * channels, Self::embedding_size(width));
        Self {
            entry: Unit::new([inputs, channels], 5, 1, device),
            blocks: DILATIONS.map(|dilation| Block::new(channels, dilation, device)).into(),
            groups: DILATIONS.map(|_| pointwise([channels; 2], device)).into(),
            attention_in: pointwise([joined, width], device),
            attention_out: pointwise([width, joined], device),
            pooled_norm: BatchNormConfig::new(2 * joined).init(device),
            embed: LinearConfig::new(2 * joined, embedding).init(device),
            embedding_norm: BatchNormConfig::new(embedding).init(device),
        }
    }

    /// A unit vector for each row.
    pub(super) fn forward(&self, x: Tensor<4>, pass: Pass) -> Tensor<2> {
        // Each block takes the sum of everything before it.
        let (mut sum, mut outputs) = (self.entry.forward(x, pass), Vec::new());
        for (block, group) in self.blocks.iter().zip(&self.groups) {
            let output = block.forward(sum.clone(), pass) + sum.clone();
            outputs.push(group.forward(output.clone()));
            sum = sum + output;
        }
        let pooled = pass.normalize(&self.pooled_norm, self.pool(Tensor::cat(outputs, 1)));
        let x = pass.normalize(&self.embedding_norm, self.embed.forward(pooled));
        x.clone() / (x.square().sum_dim(1) + 1e-12).sqrt()
    }

    /// Each channel's mean and deviation over time, weighted by attention.
    fn pool(&self, x: Tensor<4>) -> Tensor<2> {
        let attention = self.attention_out.forward(self.attention_in.forward(x.clone()).tanh());
        let attention = softmax(attention, 3);
        let mean = (attention.clone() * x.clone()).sum_dim(3);
        let variance = (attention * (x - mean.clone()).square()).sum_dim(3);
        Tensor::cat(vec![mean, variance.clamp_min(1e-9).sqrt()], 1).flatten(1, 3)
    }
}

/// A residual Res2 block with squeeze and excitation.
#[derive(Module, Debug)]
struct Block {
    first: Unit,
    slices: Vec<Unit>,
    norm: BatchNorm,
    last: Unit,
    squeeze: Linear,
    excite: Linear,
}

impl Block {
    fn new(channels: usize, dilation: usize, device: &Device) -> Self {
        let slice = |_| Unit::new([channels / SCALE; 2], 3, dilation, device);
        Self {
            first: Unit::new([channels; 2], 1, 1, device),
            slices: (1..SCALE).map(slice).collect(),
            norm: BatchNormConfig::new(channels).init(device),
            last: Unit::new([channels; 2], 1, 1, device),
            squeeze: LinearConfig::new(channels, channels).init(device),
            excite: LinearConfig::new(channels, channels).init(device),
        }
    }

    fn forward(&self, x: Tensor<4>, pass: Pass) -> Tensor<4> {
        let mut slices = self.first.forward(x.clone(), pass).chunk(SCALE, 1);
        // The first slice passes through. From the third on, each takes the one before it too.
        for (unit, nth) in self.slices.iter().zip(1..) {
            let own = slices[nth].clone();
            let input = if nth > 1 { own + slices[nth - 1].clone() } else { own };
            slices[nth] = pass.normalize(&unit.norm, unit.conv.forward(input));
        }
        let y = self.last.forward(pass.normalize(&self.norm, relu(Tensor::cat(slices, 1))), pass);
        let summary = relu(self.squeeze.forward(y.clone().mean_dim(3).flatten::<2>(1, 3)));
        y * for_all_frames(sigmoid(self.excite.forward(summary))) + x
    }
}

#[derive(Module, Debug)]
struct Unit {
    conv: Conv,
    norm: BatchNorm,
}

impl Unit {
    fn new(channels: [usize; 2], taps: usize, dilation: usize, device: &Device) -> Self {
        let norm = BatchNormConfig::new(channels[1]).init(device);
        Self { conv: conv(channels, taps, dilation, device), norm }
    }

    fn forward(&self, x: Tensor<4>, pass: Pass) -> Tensor<4> {
        pass.normalize(&self.norm, relu(self.conv.forward(x)))
    }
}
