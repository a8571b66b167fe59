//! The discriminator: scores each frame for being real, and for being of one speaker and not another.

use burn::module::Module;
use burn::tensor::activation::leaky_relu;
use burn::tensor::{Device, Tensor};

use super::{LEAK, conv, for_all_frames, pointwise};
use crate::layers::Conv;

const BLOCKS: usize = 5;

#[derive(Module, Debug)]
pub(super) struct Discriminator {
    entry: Conv,
    blocks: Vec<Block>,
    head: Conv,
    voice: Block,
}

impl Discriminator {
    pub(super) fn new(bins: usize, width: usize, embedding: usize, device: &Device) -> Self {
        let block = |outputs| Block {
            first: conv([width; 2], 3, 3, device),
            second: conv([width, outputs], 3, 3, device),
            shortcut: pointwise([width, outputs], device),
        };
        Self {
            entry: conv([bins, width], 3, 1, device),
            blocks: (0..BLOCKS).map(|_| block(width)).collect(),
            head: conv([width, 1], 3, 1, device),
            voice: block(embedding),
        }
    }

    /// `contrast` is the speaker's embedding minus that of the negative.
    pub(super) fn forward(&self, mel: Tensor<4>, contrast: Tensor<2>) -> Tensor<4> {
        let x = self.blocks.iter().fold(self.entry.forward(mel), |x, block| block.forward(x));
        self.head.forward(x.clone()) + (self.voice.forward(x) * for_all_frames(contrast)).sum_dim(1)
    }
}

#[derive(Module, Debug)]
struct Block {
    first: Conv,
    second: Conv,
    shortcut: Conv,
}

impl Block {
    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let inner = self.first.forward(leaky_relu(x.clone(), LEAK));
        self.second.forward(leaky_relu(inner, LEAK)) + self.shortcut.forward(x)
    }
}
