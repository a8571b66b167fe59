//! Deep Speaker's ResCNN (Li and others, 2017): a unit-length speaker embedding for each clip.

use burn::module::Module;
use burn::nn::{BatchNorm, Dropout, DropoutConfig, Linear, LinearConfig};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Int, Tensor};
use serde::{Deserialize, Serialize};

use crate::geometry::Geometry;
use crate::layers::{Conv, GLOROT, Pass, accuracy, batch_norm, checked_width, cross_entropy};
use crate::learner::Network;
use crate::optimizer::Update;
use crate::predictor::Predict;
use crate::{Batch, Layout, Result, Scores};

const STAGES: usize = 4;
const BLOCKS: usize = 3;
const MARGIN: f64 = 0.1;
/// The upper limit of the clipped ReLU.
const CEILING: f64 = 20.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    width: usize,
    loss: Loss,
}

impl Default for Settings {
    fn default() -> Self {
        Self { width: 64, loss: Loss::Triplet }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Loss {
    Triplet,
    Softmax,
}

impl Settings {
    pub(super) fn init(&self, layout: &Layout, device: &Device) -> Result<ResCnn> {
        let (input, [_, bins]) = layout.features("x")?;
        let speakers = layout.distinct_classes()?;
        let width = checked_width(self.width)?;
        let unit = |channels: [usize; 2], geometry| Unit {
            conv: Conv::new(channels, geometry, &GLOROT, device),
            norm: batch_norm(channels[1], device),
        };
        let stages = (0..STAGES).map(|level| {
            let (inputs, channels) =
                (if level == 0 { 1 } else { width << (level - 1) }, width << level);
            let inner = || unit([channels; 2], Geometry::square(3, 1));
            Stage {
                entry: unit([inputs, channels], Geometry::square(5, 2)),
                blocks: (0..BLOCKS).map(|_| Block { first: inner(), second: inner() }).collect(),
            }
        });
        let size = width << (STAGES - 1);
        let linear = |inputs, outputs| {
            LinearConfig::new(inputs, outputs).with_initializer(GLOROT).init(device)
        };
        Ok(ResCnn {
            stages: stages.collect(),
            dropout: DropoutConfig::new(0.5).init(),
            affine: linear(size * bins.div_ceil(1 << STAGES), size),
            classifier: (self.loss == Loss::Softmax).then(|| linear(size, speakers)),
            input,
        })
    }
}

#[derive(Module, Debug)]
pub(super) struct ResCnn {
    stages: Vec<Stage>,
    dropout: Dropout,
    affine: Linear,
    /// Only for softmax pre-training.
    classifier: Option<Linear>,
    input: usize,
}

impl ResCnn {
    /// The embeddings, before they are scaled to unit length.
    fn embed(&self, batch: &Batch, pass: Pass) -> Tensor<2> {
        let x = self.stages.iter().fold(batch.image(self.input), |x, stage| stage.forward(x, pass));
        let pooled = x.mean_dim(2).flatten::<2>(1, 3);
        self.affine.forward(match self.classifier {
            Some(_) => self.dropout.forward(pooled),
            None => pooled,
        })
    }
}

impl Predict for ResCnn {
    fn predict(&self, batch: &Batch) -> Vec<Tensor<2>> {
        vec![unit_length(self.embed(batch, Pass::default()))]
    }
}

impl Network for ResCnn {
    fn learn(&mut self, batch: &Batch, update: &mut Update) -> Tensor<1> {
        let (embeddings, speakers) = (self.embed(batch, update.pass), batch.classes.clone());
        let loss = match &self.classifier {
            Some(classifier) => cross_entropy(classifier.forward(embeddings), speakers),
            None => triplet_loss(unit_length(embeddings), speakers),
        };
        update.descend(self, loss)
    }

    fn evaluate(&self, batch: &Batch, scores: &mut Scores) {
        let embeddings = self.embed(batch, Pass::default());
        if let Some(classifier) = &self.classifier {
            let logits = classifier.forward(embeddings.clone());
            scores.add("accuracy", accuracy(logits, batch.classes.clone()), batch.rows());
        }
        let spectra = batch.image(self.input).mean_dim(2).flatten(1, 3);
        for (name, x) in [("equal_error_rate", embeddings), ("spectrum_equal_error_rate", spectra)]
        {
            scores.add_embeddings(name, unit_length(x), batch.classes.clone());
        }
    }
}

fn unit_length(x: Tensor<2>) -> Tensor<2> {
    x.clone() / (x.square().sum_dim(1) + 1e-12).sqrt()
}

/// The hinge loss `max(0, cos(anchor, negative) - cos(anchor, positive) + MARGIN)`, averaged over
/// all triplets in the batch.
fn triplet_loss(embeddings: Tensor<2>, speakers: Tensor<1, Int>) -> Tensor<1> {
    let [rows] = speakers.dims();
    let equal =
        |x: Tensor<1, Int>| x.clone().reshape([rows, 1]).equal(x.reshape([1, rows])).float();
    let itself = equal(Tensor::arange(0..rows as i64, &speakers.device()));
    let same = equal(speakers);
    let (positive, negative) = (same.clone() - itself, same.neg() + 1.0);
    let triplets = positive.unsqueeze_dim::<3>(2) * negative.unsqueeze_dim(1);

    let cosines = embeddings.clone().matmul(embeddings.transpose());
    let excess = relu(cosines.clone().unsqueeze_dim::<3>(1) - cosines.unsqueeze_dim(2) + MARGIN);
    (excess * triplets.clone()).sum() / triplets.sum().clamp_min(1.0)
}

#[derive(Module, Debug)]
struct Stage {
    entry: Unit,
    blocks: Vec<Block>,
}

impl Stage {
    fn forward(&self, x: Tensor<4>, pass: Pass) -> Tensor<4> {
        self.blocks.iter().fold(self.entry.forward(x, pass), |x, block| {
            let inner = block.second.forward(block.first.forward(x.clone(), pass), pass);
            // Neither term is negative, so the clipped ReLU needs only its upper limit.
            (inner + x).clamp_max(CEILING)
        })
    }
}

#[derive(Module, Debug)]
struct Block {
    first: Unit,
    second: Unit,
}

#[derive(Module, Debug)]
struct Unit {
    conv: Conv,
    norm: BatchNorm,
}

impl Unit {
    fn forward(&self, x: Tensor<4>, pass: Pass) -> Tensor<4> {
        relu(pass.normalize(&self.norm, self.conv.forward(x))).clamp_max(CEILING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triplet_loss_is_the_mean_over_all_triplets() {
        let device = Device::flex();
        let embeddings = Tensor::from_floats([[1.0, 0.0], [0.6, 0.8], [0.0, 1.0]], &device);
        let loss = |speakers: [i64; 3]| {
            triplet_loss(embeddings.clone(), Tensor::from_ints(speakers, &device))
                .into_scalar::<f32>()
        };
        // Anchor 0 has no loss (positive 0.6, negative 0). Anchor 1 has positive 0.6, negative 0.8.
        assert!((loss([7, 7, 9]) - (0.0 + 0.3) / 2.0).abs() < 1e-6);
        assert_eq!(loss([1, 2, 3]), 0.0);
    }
}
