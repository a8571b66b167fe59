//! The optimisers that a recipe can name.

use burn::module::Module;
use burn::optim::decay::WeightDecayConfig;
use burn::optim::momentum::MomentumConfig;
use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer, RmsPropConfig, SgdConfig};
use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::layers::Pass;
use crate::{Error, Result};

/// A recipe's `optimizer` table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Optimizer {
    name: Method,
    /// For Adam, the decay of its first moment.
    momentum: Option<f32>,
    /// The decay of Adam's second moment.
    #[serde(skip_serializing_if = "Option::is_none")]
    beta2: Option<f32>,
    #[serde(default)]
    weight_decay: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    Sgd,
    Adam,
    RmsProp,
}

impl Optimizer {
    pub(crate) fn init(&self) -> Result<ModuleOptimizer> {
        let momentum = self.momentum.unwrap_or(if self.name == Method::Adam { 0.9 } else { 0.0 });
        if self.beta2.is_some() && self.name != Method::Adam {
            return Err(Error::Setting { name: "beta2", range: "left out, except for adam" });
        }
        let beta2 = self.beta2.unwrap_or(0.999);
        for (name, value) in
            [("momentum", momentum), ("beta2", beta2), ("weight_decay", self.weight_decay)]
        {
            if !(0.0..1.0).contains(&value) {
                return Err(Error::Setting { name, range: "at least 0 and below 1" });
            }
        }
        let decay = (self.weight_decay > 0.0).then(|| WeightDecayConfig::new(self.weight_decay));
        Ok(match self.name {
            Method::Sgd => {
                let config =
                    MomentumConfig::new().with_momentum(momentum.into()).with_dampening(0.0);
                let momentum = (momentum > 0.0).then_some(config);
                SgdConfig::new().with_momentum(momentum).with_weight_decay(decay).init()
            }
            Method::Adam => AdamConfig::new()
                .with_beta_1(momentum)
                .with_beta_2(beta2)
                .with_epsilon(1e-8)
                .with_weight_decay(decay)
                .init(),
            Method::RmsProp => RmsPropConfig::new()
                .with_alpha(0.9)
                .with_momentum(momentum)
                .with_weight_decay(decay)
                .init(),
        })
    }
}

/// The optimiser, with the settings of one training step.
pub(crate) struct Update<'a> {
    pub(crate) optimizer: &'a mut ModuleOptimizer,
    pub(crate) learning_rate: f64,
    pub(crate) pass: Pass,
}

impl Update<'_> {
    /// Backpropagates `loss`, takes an optimiser step on `module`, and returns the detached loss.
    pub(crate) fn descend<M: Module>(&mut self, module: &mut M, loss: Tensor<1>) -> Tensor<1> {
        let gradients = GradientsParams::from_grads(loss.backward(), module);
        *module = self.optimizer.step(self.learning_rate, module.clone(), gradients);
        loss.inner()
    }
}
