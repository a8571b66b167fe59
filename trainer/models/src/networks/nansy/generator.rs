//! A generator: turns features, energy and a speaker into its share of the log-mel.

use burn::module::Module;
use burn::nn::{Dropout, DropoutConfig, Linear, LinearConfig};
use burn::tensor::activation::{glu, leaky_relu};
use burn::tensor::{Device, Tensor};

use super::{LEAK, conv, for_all_frames, pointwise};
use crate::layers::Conv;

const DILATIONS: [usize; 10] = [1, 3, 9, 27, 1, 3, 9, 27, 1, 3];

#[derive(Module, Debug)]
pub(super) struct Generator {
    entry: Vec<Conv>,
    plain: Vec<Conv>,
    join: Conv,
    conditioned: Vec<Conditioned>,
    output: Conv,
    dropout: Dropout,
}

/// A gated convolution whose output gets a speaker's scale and bias.
#[derive(Module, Debug)]
struct Conditioned {
    conv: Conv,
    scale: Linear,
    bias: Linear,
}

impl Generator {
    pub(super) fn new(
        [inputs, bins]: [usize; 2],
        width: usize,
        embedding: usize,
        device: &Device,
    ) -> Self {
        let (wide, with_energy) = (4 * width, width + 1);
        let gated = |channels, dilation| conv([channels, 2 * channels], 3, dilation, device);
        let conditioned = |dilation| Conditioned {
            conv: gated(with_energy, dilation),
            scale: LinearConfig::new(embedding, 1).init(device),
            bias: LinearConfig::new(embedding, 1).init(device),
        };
        let entry = [[inputs, wide], [wide; 2], [wide, width]];
        Self {
            entry: entry.map(|channels| pointwise(channels, device)).into(),
            plain: DILATIONS.map(|dilation| gated(width, dilation)).into(),
            join: pointwise([with_energy; 2], device),
            conditioned: DILATIONS.map(conditioned).into(),
            output: pointwise([with_energy, bins], device),
            dropout: DropoutConfig::new(0.5).init(),
        }
    }

    /// The output has the frames of `energy`, whatever those of `x`.
    pub(super) fn forward(
        &self,
        x: Tensor<4>,
        energy: Tensor<4>,
        speaker: &Tensor<2>,
    ) -> Tensor<4> {
        let x = self.entry[1..].iter().fold(self.entry[0].forward(x), |x, conv| {
            conv.forward(self.dropout.forward(leaky_relu(x, LEAK)))
        });
        let x = self.plain.iter().fold(x, |x, conv| self.gated(conv, x));
        let x = Tensor::cat(vec![resize(x, energy.dims()[3]), energy], 1);
        let x = self.join.forward(leaky_relu(x, LEAK));
        self.output.forward(self.conditioned.iter().fold(x, |x, layer| {
            let [scale, bias] = [&layer.scale, &layer.bias]
                .map(|linear| for_all_frames(linear.forward(speaker.clone())));
            normalize(self.gated(&layer.conv, x)) * scale + bias
        }))
    }

    fn gated(&self, conv: &Conv, x: Tensor<4>) -> Tensor<4> {
        glu(conv.forward(self.dropout.forward(x.clone())), 1) + x
    }
}

/// Repeats or drops frames, as PyTorch's nearest-neighbour interpolation does.
fn resize(x: Tensor<4>, frames: usize) -> Tensor<4> {
    let sources =
        Tensor::arange(0..frames as i64, &x.device()) * x.dims()[3] as i64 / frames as i64;
    x.select(3, sources)
}

/// Centres each channel over time, and divides it by its variance: the original takes no root.
fn normalize(x: Tensor<4>) -> Tensor<4> {
    let frames = x.dims()[3];
    let centred = x.clone() - x.mean_dim(3);
    let variance = centred.clone().square().sum_dim(3) / (frames - 1) as f64;
    centred / variance.clamp_min(1e-12)
}
