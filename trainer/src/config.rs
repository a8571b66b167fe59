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
    /// Like `hold`, a share of the run when below 1, and otherwise steps.
    #[serde(default)]
    warmup: f64,
    #[serde(default)]
    hold: f64,
    final_learning_rate: Option<f64>,
}

impl Config {
    pub(crate) fn of(recipe: &Recipe) -> Result<Self> {
        let fault = |problem: String| Error::Recipe { recipe: recipe.name().into(), problem };
        let text = recipe.train_toml().unwrap_or_default();
        if text.parse::<toml::Table>().is_ok_and(|tables| !tables.contains_key("model")) {
            return Err(fault(
                "it has no [model] in a train.toml, so there is no network to train; feed your own \
                 from Python, or choose marblenet, spleeter, deep-speaker or segan"
                    .into(),
            ));
        }
        let config: Self = toml::from_str(text).map_err(|error| fault(error.to_string()))?;
        let Training { learning_rate, warmup, hold, final_learning_rate, .. } = config.training;
        for (name, value) in [
            ("learning_rate", learning_rate),
            ("warmup", warmup),
            ("hold", hold),
            ("final_learning_rate", final_learning_rate.unwrap_or_default()),
        ] {
            if !(0.0..f64::INFINITY).contains(&value) {
                return Err(fault(format!("`{name}` is {value}, and must be 0 or more")));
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

    /// The rate of step `step` (from 0) of `total`: a linear rise, a plateau and a quadratic fall.
    pub(crate) fn learning_rate(&self, step: u64, total: u64) -> f64 {
        let (step, total) = (step as f64, total as f64);
        let in_steps = |span: f64| if span < 1.0 { (span * total).floor() } else { span };
        let warmup = in_steps(self.warmup);
        let fall = warmup + in_steps(self.hold);
        match self.final_learning_rate {
            _ if step < warmup => self.learning_rate * (step + 1.0) / (warmup + 1.0),
            Some(last) if step > fall => {
                last + (self.learning_rate - last) * ((total - step) / (total - fall)).powi(2)
            }
            _ => self.learning_rate,
        }
    }
}

/// How long a run is: until the first of its limits.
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
