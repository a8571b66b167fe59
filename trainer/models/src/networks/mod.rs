//! The networks, one a file, and the table of a recipe that chooses among them.

mod deep_speaker;
mod marblenet;
mod segan;
mod spleeter;
#[cfg(test)]
mod tests;

use burn::tensor::Device;
use serde::{Deserialize, Serialize};

use crate::learner::Trainee;
use crate::{Error, Layout, Learner, Optimizer, Result};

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
    /// Makes the network for batches of `layout`, with weights drawn from `seed`.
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
                Box::new(Trainee::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Marblenet(settings) => {
                Box::new(Trainee::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Segan(settings) => {
                Box::new(Trainee::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Spleeter(settings) => {
                Box::new(Trainee::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
        })
    }
}

/// The `width` setting, which every network has: the channels of its narrowest stage.
fn checked_width(width: usize) -> Result<usize> {
    match width {
        1..=256 => Ok(width),
        _ => Err(Error::Setting { name: "width", range: "from 1 to 256" }),
    }
}
