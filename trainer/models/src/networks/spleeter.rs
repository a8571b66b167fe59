//! Spleeter (Hennequin and others, 2020): a U-Net for each stem, which masks the mix's spectrogram.

use std::f64::consts::SQRT_2;

use burn::module::Module;
use burn::nn::{BatchNorm, Dropout, DropoutConfig, Initializer};
use burn::tensor::activation::{leaky_relu, relu, sigmoid, softmax};
use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};

use crate::geometry::Geometry;
use crate::layers::{Conv, Pass, batch_norm, checked_width, l1};
use crate::learner::Network;
use crate::optimizer::Update;
use crate::predictor::Predict;
use crate::{Batch, Error, Layout, Result, Scores};

const DEPTH: usize = 6;
const HALVE: Geometry = Geometry::square(5, 2);
const HE: Initializer = Initializer::KaimingUniform { gain: SQRT_2, fan_out_only: false };

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    width: usize,
    activation: Activation,
    mask: Mask,
}

impl Default for Settings {
    fn default() -> Self {
        Self { width: 16, activation: Activation::Relu, mask: Mask::Sigmoid }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Activation {
    /// Leaky in the encoder.
    Relu,
    Elu,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mask {
    Sigmoid,
    /// Over the stems.
    Softmax,
}

impl Settings {
    pub(super) fn init(&self, layout: &Layout, device: &Device) -> Result<Spleeter> {
        let (index, mix) = layout.signal("mix")?;
        let [frames, bins, channels] = mix.shape;
        if frames % (1 << DEPTH) != 0 || bins % (1 << DEPTH) != 0 {
            return Err(Error::Layout(format!(
                "the frames and bins of {mix} must be multiples of 64"
            )));
        }
        if let Some(stem) = layout.signals.iter().find(|stem| stem.shape != mix.shape) {
            return Err(Error::Layout(format!("the stem {stem} must have the shape of {mix}")));
        }
        if layout.signals.len() < 2 {
            return Err(Error::Layout(
                "it has no stem beside `mix`; give the manifest a column such as `vocals_path`"
                    .into(),
            ));
        }
        let width = checked_width(self.width)?;
        let stems = (1..layout.signals.len()).map(|_| UNet::new(channels, width, device)).collect();
        Ok(Spleeter { stems, mix: index, settings: self.clone() })
    }
}

#[derive(Module, Debug)]
pub(super) struct Spleeter {
    stems: Vec<UNet>,
    mix: usize,
    #[module(skip)]
    settings: Settings,
}

impl Spleeter {
    fn separate(&self, mix: &Tensor<4>, pass: Pass) -> Vec<Tensor<4>> {
        let logits =
            self.stems.iter().map(|stem| stem.forward(mix.clone(), self.settings.activation, pass));
        let masks: Vec<Tensor<4>> = match self.settings.mask {
            Mask::Sigmoid => logits.map(sigmoid).collect(),
            Mask::Softmax => softmax(Tensor::stack::<5>(logits.collect(), 0), 0)
                .iter_dim(0)
                .map(|mask| mask.squeeze_dim(0))
                .collect(),
        };
        masks.into_iter().map(|mask| mask * mix.clone()).collect()
    }

    /// The sum over the stems of each estimate's mean absolute error.
    fn error(&self, estimates: Vec<Tensor<4>>, batch: &Batch) -> Tensor<1> {
        let stems = (0..batch.signals.len()).filter(|&index| index != self.mix);
        let errors = stems.zip(estimates).map(|(index, estimate)| l1(estimate, batch.image(index)));
        Tensor::cat(errors.collect(), 0).sum()
    }
}

impl Predict for Spleeter {
    fn predict(&self, batch: &Batch) -> Vec<Tensor<2>> {
        let stems = self.separate(&batch.image(self.mix), Pass::default()).into_iter();
        stems.map(|stem| stem.permute([0, 2, 3, 1]).flatten(1, 3)).collect()
    }
}

impl Network for Spleeter {
    fn learn(&mut self, batch: &Batch, update: &mut Update) -> Tensor<1> {
        let loss = self.error(self.separate(&batch.image(self.mix), update.pass), batch);
        update.descend(self, loss)
    }

    fn evaluate(&self, batch: &Batch, scores: &mut Scores) {
        let mix = batch.image(self.mix);
        scores.add("l1", self.error(self.separate(&mix, Pass::default()), batch), batch.rows());
        scores.add("passthrough_l1", self.error(vec![mix; self.stems.len()], batch), batch.rows());
    }
}

#[derive(Module, Debug)]
struct UNet {
    down: Vec<Stage>,
    bottom: Conv,
    up: Vec<Stage>,
    dropout: Dropout,
    head: Conv,
}

#[derive(Module, Debug)]
struct Stage {
    conv: Conv,
    norm: BatchNorm,
}

impl UNet {
    fn new(channels: usize, width: usize, device: &Device) -> Self {
        let stage = |channels: [usize; 2], geometry| Stage {
            conv: Conv::new(channels, geometry, &HE, device),
            norm: batch_norm(channels[1], device),
        };
        let above = |level: usize, top| if level == 0 { top } else { width << (level - 1) };
        let down =
            (0..DEPTH - 1).map(|level| stage([above(level, channels), width << level], HALVE));
        let up = (0..DEPTH).rev().map(|level| {
            // Every level except the lowest also takes a skip connection.
            let inputs = width << (level + 1).min(DEPTH - 1);
            stage([inputs, above(level, 1)], HALVE.transposed())
        });
        let head = Geometry { dilation: [2; 2], ..Geometry::square(4, 1) };
        Self {
            down: down.collect(),
            bottom: Conv::new([width << (DEPTH - 2), width << (DEPTH - 1)], HALVE, &HE, device),
            up: up.collect(),
            dropout: DropoutConfig::new(0.5).init(),
            head: Conv::new([1, channels], head, &HE, device),
        }
    }

    /// The logits of the mask.
    fn forward(&self, mut x: Tensor<4>, activation: Activation, pass: Pass) -> Tensor<4> {
        let mut skips = Vec::new();
        for stage in &self.down {
            let raw = stage.conv.forward(x);
            skips.push(raw.clone());
            x = pass.normalize(&stage.norm, raw);
            x = if activation == Activation::Elu { elu(x) } else { leaky_relu(x, 0.2) };
        }
        x = self.bottom.forward(x);
        for (level, stage) in self.up.iter().enumerate() {
            x = stage.conv.forward(x);
            x = if activation == Activation::Elu { elu(x) } else { relu(x) };
            x = pass.normalize(&stage.norm, x);
            if level < 3 {
                x = self.dropout.forward(x);
            }
            if let Some(skip) = skips.pop() {
                x = Tensor::cat(vec![skip, x], 1);
            }
        }
        self.head.forward(x)
    }
}

/// Replaces burn's `elu`, which also exponentiates large inputs and so gives them a NaN gradient.
fn elu(x: Tensor<4>) -> Tensor<4> {
    let positive = relu(x.clone());
    (x - positive.clone()).exp() + positive - 1.0
}
