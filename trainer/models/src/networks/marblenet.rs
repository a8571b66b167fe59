//! MarbleNet 3x2x64 (Jia, Majumdar and Ginsburg, 2021): a classifier of short clips.
//!
//! Activations are `[channels, rows, frames]`, so that both halves of a separable convolution are
//! matrix products. That avoids burn's grouped convolution, whose gradient loops over the channels.

use burn::module::{Module, Param};
use burn::nn::{BatchNorm, Linear, LinearConfig};
use burn::tensor::activation::{relu, softmax};
use burn::tensor::{Device, Int, Tensor};
use serde::{Deserialize, Serialize};

use crate::layers::{GLOROT, Pass, accuracy, batch_norm, checked_width, cross_entropy};
use crate::learner::Network;
use crate::optimizer::Update;
use crate::predictor::Predict;
use crate::{Batch, Error, Layout, Result, Scores};

/// The cost of a depthwise convolution here is quadratic in the frames.
const MAX_FRAMES: usize = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    width: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { width: 64 }
    }
}

impl Settings {
    pub(super) fn init(&self, layout: &Layout, device: &Device) -> Result<MarbleNet> {
        let (input, [frames, bins]) = layout.features("x")?;
        if frames > MAX_FRAMES {
            return Err(Error::Layout(format!(
                "`x` has {frames} frames, and MarbleNet takes {MAX_FRAMES} at most; crop it"
            )));
        }
        let narrow = checked_width(self.width)?;
        let wide = 2 * narrow;
        let block = |inputs, kernel| Block {
            first: Separable::new([inputs, narrow], kernel, 1, device),
            second: Separable::new([narrow, narrow], kernel, 1, device),
            shortcut: Pointwise::new([inputs, narrow], device),
        };
        Ok(MarbleNet {
            prologue: Separable::new([bins, wide], 11, 1, device),
            blocks: vec![block(wide, 13), block(narrow, 15), block(narrow, 17)],
            epilogue: Separable::new([narrow, wide], 29, 2, device),
            mixer: Pointwise::new([wide, wide], device),
            head: LinearConfig::new(wide, layout.distinct_classes()?)
                .with_initializer(GLOROT)
                .init(device),
            input,
        })
    }
}

#[derive(Module, Debug)]
pub(super) struct MarbleNet {
    prologue: Separable,
    blocks: Vec<Block>,
    epilogue: Separable,
    mixer: Pointwise,
    head: Linear,
    input: usize,
}

impl MarbleNet {
    fn logits(&self, batch: &Batch, pass: Pass) -> Tensor<2> {
        let x = batch.signals[self.input].clone().squeeze_dim::<3>(3).permute([2, 0, 1]);
        let x = relu(self.prologue.forward(x, pass));
        let x = self.blocks.iter().fold(x, |x, block| block.forward(x, pass));
        let x = relu(self.epilogue.forward(x, pass));
        let x = relu(self.mixer.forward(x, pass));
        self.head.forward(x.mean_dim(2).squeeze_dim::<2>(2).transpose())
    }
}

impl Predict for MarbleNet {
    fn predict(&self, batch: &Batch) -> Vec<Tensor<2>> {
        vec![softmax(self.logits(batch, Pass::default()), 1)]
    }
}

impl Network for MarbleNet {
    fn learn(&mut self, batch: &Batch, update: &mut Update) -> Tensor<1> {
        let loss = cross_entropy(self.logits(batch, update.pass), batch.classes.clone());
        update.descend(self, loss)
    }

    fn evaluate(&self, batch: &Batch, scores: &mut Scores) {
        let logits = self.logits(batch, Pass::default());
        scores.add("loss", cross_entropy(logits.clone(), batch.classes.clone()), batch.rows());
        scores.add("accuracy", accuracy(logits, batch.classes.clone()), batch.rows());
    }
}

#[derive(Module, Debug)]
struct Block {
    first: Separable,
    second: Separable,
    shortcut: Pointwise,
}

impl Block {
    fn forward(&self, x: Tensor<3>, pass: Pass) -> Tensor<3> {
        let inner = relu(self.first.forward(x.clone(), pass));
        relu(self.second.forward(inner, pass) + self.shortcut.forward(x, pass))
    }
}

/// A depthwise convolution over time, then a [`Pointwise`].
#[derive(Module, Debug)]
struct Separable {
    /// `[channels, 1, taps]`.
    depthwise: Param<Tensor<3>>,
    pointwise: Pointwise,
    dilation: usize,
}

impl Separable {
    fn new([inputs, outputs]: [usize; 2], taps: usize, dilation: usize, device: &Device) -> Self {
        Self {
            depthwise: GLOROT.init_with([inputs, 1, taps], Some(taps), Some(inputs * taps), device),
            pointwise: Pointwise::new([inputs, outputs], device),
            dilation,
        }
    }

    fn forward(&self, x: Tensor<3>, pass: Pass) -> Tensor<3> {
        self.pointwise.forward(depthwise_conv(x, self.depthwise.val(), self.dilation), pass)
    }
}

/// Convolves each channel with its own taps, by multiplying it with a banded matrix of those taps.
fn depthwise_conv(x: Tensor<3>, weight: Tensor<3>, dilation: usize) -> Tensor<3> {
    let ([channels, _, frames], [_, _, taps]) = (x.dims(), weight.dims());
    let count = |end: usize| Tensor::<1, Int>::arange(0..end as i64, &x.device());
    let lags = count(frames).reshape([frames, 1]) - count(frames).reshape([1, frames]);
    let tap_lags = count(taps).sub_scalar(taps as i64 / 2).mul_scalar(dilation as i64);
    let bands = lags.reshape([1, frames * frames]).equal(tap_lags.reshape([taps, 1])).float();
    let matrices = weight.reshape([channels, taps]).matmul(bands);
    x.matmul(matrices.reshape([channels, frames, frames]))
}

/// A convolution of one tap, then batch normalisation.
#[derive(Module, Debug)]
struct Pointwise {
    /// `[outputs, inputs, 1]`.
    weight: Param<Tensor<3>>,
    norm: BatchNorm,
}

impl Pointwise {
    fn new([inputs, outputs]: [usize; 2], device: &Device) -> Self {
        Self {
            weight: GLOROT.init_with([outputs, inputs, 1], Some(inputs), Some(outputs), device),
            norm: batch_norm(outputs, device),
        }
    }

    fn forward(&self, x: Tensor<3>, pass: Pass) -> Tensor<3> {
        let [inputs, rows, frames] = x.dims();
        let weight = self.weight.val().squeeze_dim::<2>(2);
        let mixed = weight.matmul(x.reshape([inputs, rows * frames]));
        let outputs = mixed.dims()[0];
        pass.normalize(&self.norm, mixed.unsqueeze::<3>()).reshape([outputs, rows, frames])
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::module::conv1d;
    use burn::tensor::ops::ConvOptions;
    use burn::tensor::{Distribution, Tolerance};

    use super::*;

    #[test]
    fn the_banded_product_is_a_depthwise_convolution() {
        let _rng = crate::lock_rng();
        let device = Device::flex();
        let x = Tensor::<3>::random([2, 3, 20], Distribution::Default, &device);
        let weight = Tensor::<3>::random([3, 1, 7], Distribution::Default, &device);
        for dilation in [1, 2] {
            let options = ConvOptions::new([1], [3 * dilation], [dilation], 3);
            let expected = conv1d(x.clone(), weight.clone(), None, options).into_data();
            let found =
                depthwise_conv(x.clone().swap_dims(0, 1), weight.clone(), dilation).swap_dims(0, 1);
            found.into_data().assert_approx_eq::<f32>(&expected, Tolerance::absolute(1e-5));
        }
    }
}
