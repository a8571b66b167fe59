//! A feed's saved position, and the check that it belongs to the feed that loads it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wavefeed_store::{Snapshot, VersionId};

use crate::error::{FeedError, Result, refuse};
use crate::options::MAX_LANES;
use crate::sampler::{ExtentOrder, LayoutVersion, Order};
use crate::selection::Selection;
use crate::{FeedOptions, FeedQuery};

/// The settings that determine an epoch's batches. Rank, world size and tail are not among them.
pub(crate) type Settings = Map<String, Value>;

/// The setting that holds the hash of the selected rows.
const SELECTION: &str = "selection";

/// A position in a feed, to save with a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The epoch, from 0.
    pub epoch: u64,
    /// Batches of that epoch that have been delivered, over all ranks.
    pub position: usize,
    /// Rows of the next batch that have also been delivered, if it was split among ranks.
    #[serde(default)]
    pub(crate) offset: usize,
    /// The version of the layout algorithm for that epoch.
    #[serde(default)]
    pub(crate) layout: LayoutVersion,
    /// How that epoch is laid out for large reads, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) extents: Option<ExtentOrder>,
    #[serde(flatten)]
    pub(crate) settings: Settings,
}

pub(crate) fn settings(selection: &Selection, options: &FeedOptions) -> Settings {
    let settings = json!({
        "version": selection.query.snapshot.as_ref().map(Snapshot::version),
        "dataset": selection.query.snapshot.as_ref().map(|version| &version.record().digest),
        "query": selection.query.text,
        "rows": selection.rows(),
        "seed": options.seed,
        "batch_size": options.batch_size,
        "batch_seconds": options.batch_seconds,
        "length": options.length,
        "max_batch_size": options.max_batch_size,
        "shuffle": options.shuffle,
        "block_size": options.block_size,
        "weight": options.weight,
        "epoch_size": options.epoch_size,
        "group_by": options.group_by,
        "per_group": options.per_group,
        // As text, since JSON has no infinity.
        "pad_value": options.pad_value.map(|value| value.to_string()),
        SELECTION: selection.index.summary.digest,
    });
    let mut settings = settings.as_object().cloned().unwrap_or_default();
    if let Some(mix) = &selection.query.mix {
        settings.insert("shares".into(), json!(mix.shares));
        let names = Vec::from_iter(mix.datasets.iter().map(|(name, _)| name));
        settings.insert("datasets".into(), json!(names));
        let versions = mix.datasets.iter().map(|(name, it)| (version_of(name), json!(it.id())));
        settings.extend(versions);
    }
    settings
}

/// The setting for the version of one dataset of a mix.
fn version_of(dataset: &str) -> String {
    format!("version of {dataset}")
}

impl State {
    /// Whether the feed that saved it had the option `length`.
    pub(crate) fn has_length(&self) -> bool {
        !self.saved("length").is_null()
    }

    fn saved(&self, setting: &str) -> &Value {
        self.settings.get(setting).unwrap_or(&Value::Null)
    }

    /// The order of the saved epoch.
    pub(crate) fn order(&self) -> Result<Order> {
        let is_valid =
            |it: &ExtentOrder| (1..=MAX_LANES).contains(&it.lanes) && it.window_bytes > 0;
        match self.extents.as_ref().is_none_or(is_valid) {
            true => Ok(Order { version: self.layout, extents: self.extents.clone() }),
            false => refuse("the saved position is damaged: no feed has such lanes or windows"),
        }
    }

    pub(crate) fn check(&self, current: &Settings, query: &FeedQuery) -> Result<()> {
        let snapshot = query.snapshot.as_ref();
        let mixed = |setting: &str| {
            let mut datasets = query.mix.iter().flat_map(|mix| &mix.datasets);
            datasets.find(|(name, _)| version_of(name) == setting).map(|(_, version)| version)
        };
        let saved_version = (self.saved("version").as_u64().zip(self.saved("dataset").as_str()))
            .map(|(number, digest)| VersionId { number, digest: digest.to_owned() });
        let is_exempt = |setting: &str| match setting {
            // A repack gives the same rows a new number and digest.
            "version" | "dataset" => {
                saved_version.as_ref().zip(snapshot).is_some_and(|(id, own)| own.has_rows_of(id))
            }
            "pad_value" => !self.settings.contains_key(SELECTION),
            // A large feed has no hash if the other settings fix its rows.
            SELECTION => self.saved(SELECTION).is_null() || current[SELECTION].is_null(),
            // The `v1` layout did not need `length` for some queries that now require it.
            "length" if self.layout == LayoutVersion::V1 => !self.has_length(),
            _ => mixed(setting).is_some_and(|own| {
                VersionId::deserialize(self.saved(setting)).is_ok_and(|id| own.has_rows_of(&id))
            }),
        };
        let changed = current
            .iter()
            .filter(|(setting, value)| self.saved(setting) != *value && !is_exempt(setting));
        // Report another setting if possible: most also change the selection, and say more.
        let Some((setting, value)) = changed.min_by_key(|(setting, _)| *setting == SELECTION)
        else {
            return Ok(());
        };
        let remedy = match setting.as_str() {
            _ if ["version", "dataset"].contains(&setting.as_str()) || mixed(setting).is_some() => {
                "open the same dataset at the saved version, or start a new epoch with set_epoch"
            }
            SELECTION => {
                "the query now gives other rows or values, so restore the tables that it reads, or start a new epoch with set_epoch"
            }
            _ => "make the feed as it was, or start a new epoch with set_epoch",
        };
        Err(FeedError::State {
            setting: setting.clone(),
            saved: self.saved(setting).to_string(),
            current: value.to_string(),
            remedy,
        })
    }
}
