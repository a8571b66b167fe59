//! Layers that several networks share.

use burn::module::{Module, Param};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{BatchNorm, BatchNormConfig, Initializer};
use burn::tensor::module::{conv_transpose2d, conv2d};
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions};
use burn::tensor::{Device, Int, Tensor};

use crate::geometry::Geometry;
use crate::{Error, Result};

pub(crate) const GLOROT: Initializer = Initializer::XavierUniform { gain: 1.0 };

/// Validates the `width` setting of any network: the channels of its narrowest stage.
pub(crate) fn checked_width(width: usize) -> Result<usize> {
    match width {
        1..=256 => Ok(width),
        _ => Err(Error::Setting { name: "width", range: "from 1 to 256" }),
    }
}

/// A plain or transposed convolution with a bias that starts at zero.
#[derive(Module, Debug)]
pub(crate) struct Conv {
    weight: Param<Tensor<4>>,
    bias: Param<Tensor<1>>,
    #[module(skip)]
    geometry: Geometry,
}

impl Conv {
    pub(crate) fn new(
        [inputs, outputs]: [usize; 2],
        geometry: Geometry,
        initializer: &Initializer,
        device: &Device,
    ) -> Self {
        let [height, width] = geometry.kernel;
        let [rows, columns] =
            if geometry.transposed { [inputs, outputs] } else { [outputs, inputs] };
        let fan = |channels| Some(channels * height * width);
        let shape = [rows, columns, height, width];
        Self {
            weight: initializer.init_with(shape, fan(columns), fan(rows), device),
            bias: Initializer::Zeros.init([outputs], device),
            geometry,
        }
    }

    /// Edits the initial weights, once they are drawn. Weights that are loaded stay as they are.
    pub(crate) fn starting_with(
        self,
        edit: impl Fn(Tensor<4>) -> Tensor<4> + Send + Sync + 'static,
    ) -> Self {
        Self { weight: self.weight.init_mapper(edit), ..self }
    }

    pub(crate) fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        #[cfg(feature = "tch")]
        if let Some(y) =
            crate::libtorch::convolve(x.clone(), self.weight.val(), self.bias.val(), self.geometry)
        {
            return y;
        }
        let (weight, bias) = (self.weight.val(), Some(self.bias.val()));
        let Geometry { stride, dilation, transposed, .. } = self.geometry;
        let padding = self.geometry.padding();
        if transposed {
            let extra = self.geometry.output_padding();
            let options = ConvTransposeOptions::new(stride, padding, extra, dilation, 1);
            conv_transpose2d(x, weight, bias, options)
        } else {
            conv2d(x, weight, bias, ConvOptions::new(stride, padding, dilation, 1))
        }
    }
}

/// Batch normalisation with the epsilon of Keras and NeMo.
pub(crate) fn batch_norm(channels: usize, device: &Device) -> BatchNorm {
    BatchNormConfig::new(channels).with_epsilon(1e-3).init(device)
}

/// One forward pass through a network.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pass {
    /// The number of training steps already taken. Validation ignores it.
    pub(crate) step: u64,
}

impl Pass {
    /// Applies `norm`. Over the first steps its running statistics are a cumulative mean: with a
    /// fixed momentum, the initial variance of 1 would distort validation for a hundred steps.
    pub(crate) fn normalize<const D: usize>(self, norm: &BatchNorm, x: Tensor<D>) -> Tensor<D> {
        let momentum = norm.momentum.max(1.0 / (self.step + 1) as f64);
        // Clones share their running statistics.
        BatchNorm { momentum, ..norm.clone() }.forward(x)
    }
}

pub(crate) fn cross_entropy(logits: Tensor<2>, classes: Tensor<1, Int>) -> Tensor<1> {
    CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, classes)
}

pub(crate) fn accuracy(logits: Tensor<2>, classes: Tensor<1, Int>) -> Tensor<1> {
    logits.argmax(1).squeeze_dim::<1>(1).equal(classes).float().mean()
}

pub(crate) fn l1(a: Tensor<4>, b: Tensor<4>) -> Tensor<1> {
    (a - b).abs().mean()
}
