//! Which networks can be applied to new audio, and loading one for that.

use std::path::Path;

use burn::tensor::Device;

use super::{Architecture, Settings};
use crate::{Error, Layout, Predictor, Result, Task};

impl Architecture {
    /// What the network makes of its input, or `None` if it can only be trained.
    pub fn task(&self) -> Option<Task> {
        match &self.0 {
            Settings::DeepSpeaker(_) => Some(Task::Embed),
            Settings::Marblenet(_) => Some(Task::Classify),
            Settings::Segan(_) => Some(Task::Enhance),
            Settings::Spleeter(_) => Some(Task::Separate),
            Settings::Nansy(_) => None,
        }
    }

    /// The network for `layout`, on the CPU, with the weights that were exported to `path`.
    /// `bytes` is that file's content.
    pub fn predictor(&self, layout: &Layout, bytes: Vec<u8>, path: &Path) -> Result<Predictor> {
        let (device, file) = (&Device::flex(), (bytes, path));
        match &self.0 {
            Settings::DeepSpeaker(it) => {
                Predictor::load(it.init(layout, device)?, file, layout, device)
            }
            Settings::Marblenet(it) => {
                Predictor::load(it.init(layout, device)?, file, layout, device)
            }
            Settings::Segan(it) => Predictor::load(it.init(layout, device)?, file, layout, device),
            Settings::Spleeter(it) => {
                Predictor::load(it.init(layout, device)?, file, layout, device)
            }
            Settings::Nansy(_) => {
                Err(Error::Setting { name: "network", range: "one that has a task" })
            }
        }
    }
}
