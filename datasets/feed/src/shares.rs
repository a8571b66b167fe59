//! How a mix divides an epoch among its datasets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Result, refuse};

/// What the shares of a mix are shares of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ShareOf {
    /// Seconds of audio.
    #[default]
    Seconds,
    /// Rows.
    Rows,
}

/// The share of each dataset of a mix. With neither weights nor a temperature, an epoch has every
/// row once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shares {
    /// A number for each dataset, by name. They need not add up to 1.
    pub weights: Option<BTreeMap<String, f64>>,
    /// Instead of weights: a share is proportional to the dataset's size to the power of 1 over
    /// this. 1 keeps the sizes' proportions, and more evens them out.
    pub temperature: Option<f64>,
    /// What is shared.
    pub by: ShareOf,
}

/// A dataset's part in an epoch of a mix.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Share {
    /// Its name in the mix.
    pub dataset: String,
    /// The number of its version.
    pub version: u64,
    /// Its selected rows.
    pub clips: usize,
    /// Their seconds.
    pub seconds: f64,
    /// Its fraction of an epoch's seconds, or rows.
    pub share: f64,
    /// How often its rows come in an epoch. Below 1, they are spread over several epochs.
    pub repeats: f64,
    /// The rows that an epoch takes from it.
    pub epoch_clips: usize,
}

impl Shares {
    /// Whether each row comes once in an epoch, whatever the sizes.
    pub fn are_natural(&self) -> bool {
        self.weights.is_none() && self.temperature.is_none()
    }

    /// Whether they follow from the rows' seconds.
    pub fn need_seconds(&self) -> bool {
        self.by == ShareOf::Seconds && !self.are_natural()
    }

    /// Checks that these are valid for datasets of these names.
    pub fn check(&self, names: &[&str]) -> Result<()> {
        if let Some(temperature) = self.temperature.filter(|it| it.is_nan() || *it <= 0.0) {
            return refuse(format!("temperature is {temperature}; it must be above 0"));
        }
        let Some(weights) = &self.weights else { return Ok(()) };
        if self.temperature.is_some() {
            return refuse("give either weights or temperature");
        }
        if let Some(name) = weights.keys().find(|name| !names.contains(&name.as_str())) {
            let names = names.join(", ");
            return refuse(format!("{name} has a weight, but the mix's datasets are {names}"));
        }
        for name in names {
            match weights.get(*name) {
                Some(0.0..=1e200) => {}
                Some(weight) => {
                    return refuse(format!(
                        "the weight of {name} is {weight}; it must be 0 or more"
                    ));
                }
                None => return refuse(format!("{name} has no weight; give one to every dataset")),
            }
        }
        match weights.values().any(|&weight| weight > 0.0) {
            true => Ok(()),
            false => refuse("every dataset has the weight 0"),
        }
    }

    /// Divides an epoch among datasets, whose clips and seconds have been counted. By default the
    /// epoch is as long as all those with a share together.
    pub fn divide(&self, mut all: Vec<Share>, epoch_size: Option<usize>) -> Result<Vec<Share>> {
        let size = |it: &Share| if self.by == ShareOf::Rows { it.clips as f64 } else { it.seconds };
        let largest = all.iter().map(size).fold(0.0, f64::max);
        let mut wanted = Vec::new();
        for it in &all {
            let weight =
                self.weights.as_ref().and_then(|weights| weights.get(&it.dataset).copied());
            wanted.push(match weight {
                Some(0.0) => 0.0,
                None if it.clips == 0 => 0.0,
                _ if it.clips == 0 => {
                    return refuse(format!(
                        "{} has a weight, but none of its rows are selected; change the WHERE, or give it the weight 0",
                        it.dataset
                    ));
                }
                _ if self.are_natural() => it.clips as f64,
                _ if size(it) <= 0.0 => {
                    return refuse(format!(
                        "the rows of {} have no seconds to share by; select their audio, or mix by rows",
                        it.dataset
                    ));
                }
                Some(weight) => weight / size(it) * it.clips as f64,
                None => {
                    let weight = (size(it) / largest).powf(1.0 / self.temperature.unwrap_or(1.0));
                    weight / size(it) * it.clips as f64
                }
            });
        }

        // `wanted` is proportional to the rows of each dataset in an epoch.
        let amount = |it: &Share, rows: f64| size(it) * rows / it.clips.max(1) as f64;
        let total: f64 =
            all.iter().zip(&wanted).filter(|it| *it.1 > 0.0).map(|it| size(it.0)).sum();
        let scale = match epoch_size {
            Some(rows) => rows as f64 / wanted.iter().sum::<f64>(),
            None if self.are_natural() => 1.0,
            None => {
                total / all.iter().zip(&wanted).map(|(it, &rows)| amount(it, rows)).sum::<f64>()
            }
        };
        let mut reached = 0.0;
        for (it, rows) in all.iter_mut().zip(&wanted) {
            // Rounding the running sum makes the counts add up to the epoch's size.
            let before = f64::round(reached);
            reached += rows * scale;
            it.epoch_clips = (reached.round() - before) as usize;
            if *rows > 0.0 && it.epoch_clips == 0 {
                if let Some(size) = epoch_size {
                    let name = &it.dataset;
                    return refuse(format!(
                        "an epoch_size of {size} has no room for a row of {name}; raise it"
                    ));
                }
                it.epoch_clips = 1;
            }
        }
        let epoch: f64 = all.iter().map(|it| amount(it, it.epoch_clips as f64)).sum();
        for it in &mut all {
            it.share = amount(it, it.epoch_clips as f64) / epoch.max(f64::MIN_POSITIVE);
            it.repeats = it.epoch_clips as f64 / it.clips.max(1) as f64;
        }
        Ok(all)
    }
}
