//! The networks, one per file, and the recipe's `[model]` table that chooses among them.

mod deep_speaker;
mod marblenet;
mod nansy;
mod segan;
mod spleeter;
#[cfg(test)]
mod tests;
mod trained;

use std::path::Path;

use burn::tensor::Device;
use serde::{Deserialize, Serialize};

use crate::learner::Model;
use crate::{Error, Layout, Learner, Optimizer, Result, Wav2Vec2};

/// A recipe's `[model]` table: `network` names the network, and the other keys are its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Architecture(Settings);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "network", rename_all = "kebab-case")]
enum Settings {
    DeepSpeaker(deep_speaker::Settings),
    Marblenet(marblenet::Settings),
    Nansy(nansy::Settings),
    Segan(segan::Settings),
    Spleeter(spleeter::Settings),
}

impl Architecture {
    /// Reads as much of the pretrained encoder in `folder` as the network needs.
    pub fn encoder(&self, folder: &Path, device: &Device) -> Result<Wav2Vec2> {
        match &self.0 {
            Settings::Nansy(settings) => Wav2Vec2::open(folder, settings.depth(), device),
            _ => Err(Error::Encoder {
                path: folder.into(),
                problem: "only the network `nansy` takes one; leave out --encoder".into(),
            }),
        }
    }

    /// Builds the network for batches of `layout`. `seed` decides the initial weights, and
    /// `encoder` is what [`encoder`](Self::encoder) gave.
    pub fn build(
        &self,
        layout: &Layout,
        optimizer: &Optimizer,
        device: &Device,
        seed: u64,
        encoder: Option<Wav2Vec2>,
    ) -> Result<Box<dyn Learner>> {
        let (optimizer, device) = (optimizer.init()?, device.clone().autodiff());
        Ok(match &self.0 {
            Settings::DeepSpeaker(settings) => {
                Box::new(Model::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Marblenet(settings) => {
                Box::new(Model::new(settings.init(layout, &device)?, optimizer, device, seed))
            }
            Settings::Nansy(settings) => {
                let network = settings.init(layout, encoder.ok_or(Error::NoEncoder)?, &device)?;
                Box::new(Model::new(network, optimizer, device, seed))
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
