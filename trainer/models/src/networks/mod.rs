//! The networks, one per file, and the recipe's `[model]` table that chooses among them.

mod deep_speaker;
mod marblenet;
mod segan;
mod spleeter;
#[cfg(test)]
mod tests;
mod trained;

use burn::tensor::Device;
use serde::{Deserialize, Serialize};

use crate::learner::Model;
use crate::{Layout, Learner, Optimizer, Result};

/// A recipe's `[model]` table: `network` names the network, and the other keys are its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Architecture(Settings);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "network", rename_all = "kebab-case")]
enum Settings {
    DeepSpeaker(deep_speaker::Settings),
    Marblenet(marblenet::Settings),
    Segan(segan::Settings),
    Spleeter(spleeter::Settings),
}

impl Architecture {
    /// Builds the network for batches of `layout`. `seed` decides the initial weights.
    pub fn build(
        &self,
        layout: &Layout,
        optimizer: &Optimizer,
        device: &Device,
        seed: u64,
    ) -> Result<Box<dyn Learner>> {
        let (optimizer, device) = (optimizer.init()?, device.clone().autodiff());
        Ok(match &self.0 {
            Settings::DeepSpeaker(settings) => {
                Box::new(Model::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Marblenet(settings) => {
                Box::new(Model::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Segan(settings) => {
                Box::new(Model::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Spleeter(settings) => {
                Box::new(Model::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
        })
    }
}
