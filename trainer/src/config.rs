//! The `[model]` and `[training]` tables of a recipe.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use wavefeed_models::{Architecture, Optimizer};
use wavefeed_sql::Recipe;

use crate::{Error, Result};

/// What to train, and how.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) model: Architecture,
    pub(crate) training: Training,
    feeds: BTreeMap<String, IgnoredAny>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Training {
    epochs: Option<NonZeroU64>,
    steps: Option<NonZeroU64>,
    #[serde(default)]
    pub(crate) seed: u64,
    pub(crate) optimizer: Optimizer,
    learning_rate: f64,
    /// A fraction of the run if below 1, and otherwise a number of steps. So is `hold`.
    #[serde(default)]
    warmup: f64,
    #[serde(default)]
    hold: f64,
    final_learning_rate: Option<f64>,
}

impl Config {
    pub(crate) fn of(recipe: &Recipe) -> Result<Self> {
        let invalid = |problem: String| Error::Recipe { recipe: recipe.name().into(), problem };
        let text = recipe.train_toml().unwrap_or_default();
        if text.parse::<toml::Table>().is_ok_and(|tables| !tables.contains_key("model")) {
            return Err(invalid(
                "it has no [model] in a train.toml, so there is no network to train; feed your own \
                 from Python, or choose marblenet, spleeter, deep-speaker, segan or nansy"
                    .into(),
            ));
        }
        let config: Self = toml::from_str(text).map_err(|error| invalid(error.to_string()))?;
        let Training { learning_rate, warmup, hold, final_learning_rate, .. } = config.training;
        for (name, value) in [
            ("learning_rate", learning_rate),
            ("warmup", warmup),
            ("hold", hold),
            ("final_learning_rate", final_learning_rate.unwrap_or_default()),
        ] {
            if !(0.0..f64::INFINITY).contains(&value) {
                return Err(invalid(format!("`{name}` is {value}, and must be 0 or more")));
            }
        }
        Ok(config)
    }

    pub(crate) fn validates(&self) -> bool {
        self.feeds.contains_key("valid")
    }
}

impl Training {
    pub(crate) fn length(&self) -> Length {
        Length { epochs: self.epochs, steps: self.steps }
    }

    /// The learning rate at `step` (from 0) of `total`: linear warm-up, hold, quadratic decay.
    pub(crate) fn learning_rate(&self, step: u64, total: u64) -> f64 {
        let (step, total) = (step as f64, total as f64);
        let in_steps = |span: f64| if span < 1.0 { (span * total).floor() } else { span };
        let warmup = in_steps(self.warmup);
        let decay = warmup + in_steps(self.hold);
        match self.final_learning_rate {
            _ if step < warmup => self.learning_rate * (step + 1.0) / (warmup + 1.0),
            Some(last) if step > decay => {
                last + (self.learning_rate - last) * ((total - step) / (total - decay)).powi(2)
            }
            _ => self.learning_rate,
        }
    }
}

/// A run's length. The run ends at whichever limit it reaches first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Length {
    pub(crate) epochs: Option<NonZeroU64>,
    pub(crate) steps: Option<NonZeroU64>,
}

impl Length {
    pub(crate) fn in_steps(self, steps_per_epoch: u64) -> Option<u64> {
        let by_epochs = self.epochs.map(|epochs| epochs.get().saturating_mul(steps_per_epoch));
        by_epochs.into_iter().chain(self.steps.map(NonZeroU64::get)).min()
    }
}
