//! Opens a recipe's feeds, and converts their batches to a network's input.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use burn::tensor::Tensor;
use wavefeed_feed::{Column, Feed, Padded, Values};
use wavefeed_models::{Batch, Layout, Signal};
use wavefeed_sql::{Dataset, FeedSpec, Recipe};

use crate::config::Config;
use crate::{Device, Error, Event, Result};

/// The column of a feed that holds each row's class.
const LABEL: &str = "label";

/// A recipe's feeds over one version of a dataset.
pub(crate) struct Data {
    pub(crate) train: Feed,
    pub(crate) valid: Option<Feed>,
    pub(crate) encoder: Encoder,
    /// The values of `label`, in the order of the network's outputs.
    pub(crate) classes: Vec<String>,
}

impl Data {
    pub(crate) fn open(
        dataset: &Dataset,
        recipe: &Recipe,
        config: &Config,
        batch_size: Option<usize>,
        emit: &mut dyn FnMut(Event),
    ) -> Result<Self> {
        let select = |name| Selection::new(dataset, recipe.feed(name)?, batch_size);
        let mut train = select("train")?;
        if train.rows == 0 {
            return Err(Error::Data(format!(
                "the training feed of `{}` selects no clip; check that `split` is 'train' for some: \
                 wavefeed sql DATASET \"SELECT split, count(*) FROM clips GROUP BY 1\"",
                recipe.name()
            )));
        }
        if let Some(warning) = train.fit_groups() {
            emit(Event::Warning(warning));
        }
        let mut valid = config.validates().then(|| select("valid")).transpose()?;
        if valid.take_if(|valid| valid.rows == 0).is_some() {
            emit(Event::Warning("no clip has the split 'valid', so nothing is validated".into()));
        }

        let mut classes: Vec<String> = train.labels.keys().cloned().collect();
        let unseen = (valid.iter().flat_map(|valid| valid.labels.keys()))
            .filter(|label| !train.labels.contains_key(*label));
        let seen = classes.len();
        classes.extend(unseen.cloned());
        if let Some(first) = classes.get(seen) {
            let count = classes.len() - seen;
            emit(Event::Warning(format!(
                "labels that only validation clips have: {count}, such as {first:?}"
            )));
        }
        sort_classes(&mut classes);

        let mut train = dataset.feed(&train.spec.sql, &train.spec.options)?;
        let valid =
            valid.map(|valid| dataset.feed(&valid.spec.sql, &valid.spec.options)).transpose()?;
        let start = train.state();
        let signals = train.epoch().next().transpose()?.as_ref().map(signals).unwrap_or_default();
        train.load_state(&start)?;
        let layout = Layout { signals, classes: classes.len() };
        let indices = classes.iter().cloned().zip(0..).collect();
        Ok(Self { train, valid, encoder: Encoder { layout, indices }, classes })
    }
}

/// Sorts as numbers when all are numbers, so that 10 follows 9, and otherwise as text.
fn sort_classes(classes: &mut [String]) {
    classes.sort();
    if classes.iter().all(|class| class.parse::<i64>().is_ok()) {
        classes.sort_by_key(|class| class.parse::<i64>().ok());
    }
}

/// One feed's query, and what it selects.
struct Selection {
    spec: FeedSpec,
    rows: u64,
    /// The number of rows with each label.
    labels: BTreeMap<String, u64>,
}

impl Selection {
    fn new(dataset: &Dataset, mut spec: FeedSpec, batch_size: Option<usize>) -> Result<Self> {
        if batch_size.is_some() {
            (spec.options.batch_size, spec.options.batch_seconds) = (batch_size, None);
        }
        // Training is single-process, so it takes the whole epoch even if a launcher sets `RANK`.
        (spec.options.rank, spec.options.world_size) = (Some(0), Some(1));
        let feed = format!("(\n{}\n)", spec.sql.trim().trim_end_matches(';'));
        let labelled =
            dataset.sql(&format!("SELECT * FROM {feed}"))?.schema().index_of(LABEL).is_ok();
        let label = if labelled { LABEL } else { "''" };
        let (mut rows, mut labels) = (0, BTreeMap::new());
        for batch in dataset.sql(&format!("SELECT {label}, count(*) FROM {feed} GROUP BY 1"))? {
            let batch = batch?;
            let counts = batch.column(1).as_primitive::<Int64Type>().values();
            for (label, &count) in text(batch.column(0))?.iter().zip(counts) {
                let label = label.ok_or_else(|| {
                    Error::Data(format!(
                        "{count} of the clips have no label or speaker; give them one, or leave \
                         them out of the manifest"
                    ))
                })?;
                rows += count.unsigned_abs();
                labels.extend(labelled.then(|| (label.to_owned(), count.unsigned_abs())));
            }
        }
        Ok(Self { spec, rows, labels })
    }

    /// Lowers the batch size, with a warning, if too few labels exist to fill a grouped batch.
    fn fit_groups(&mut self) -> Option<String> {
        let options = &mut self.spec.options;
        let (groups, per_group) = (self.labels.len(), options.per_group?);
        let size =
            options.batch_size.as_mut().filter(|size| groups > 0 && **size > groups * per_group)?;
        *size = groups * per_group;
        Some(format!(
            "a batch has {size} clips: {per_group} for each of the only {groups} speakers or labels"
        ))
    }
}

fn text(column: &ArrayRef) -> Result<StringArray> {
    let text = cast(column, &DataType::Utf8).map_err(|_| {
        Error::Data(format!("`{LABEL}` must be text or a number, and is {}", column.data_type()))
    })?;
    Ok(text.as_string().clone())
}

fn signal(name: &str, padded: &Padded) -> Signal {
    Signal {
        name: name.into(),
        shape: [1, 2, 3].map(|axis| padded.shape.get(axis).copied().unwrap_or(1)),
    }
}

pub(crate) fn signals(batch: &wavefeed_feed::Batch) -> Vec<Signal> {
    let signals = batch.columns.iter().filter_map(|(name, column)| match column {
        Column::Padded(padded) => Some(signal(name, padded)),
        Column::Plain(_) => None,
    });
    signals.collect()
}

/// Turns a feed's batches into a network's.
pub(crate) struct Encoder {
    pub(crate) layout: Layout,
    indices: HashMap<String, u32>,
}

impl Encoder {
    /// Takes the signals and the labels out of `batch`, and sends them to `device`.
    pub(crate) fn encode(
        &self,
        batch: &mut wavefeed_feed::Batch,
        device: &Device,
    ) -> Result<Batch> {
        let rows = batch.rows;
        let mut upload = |expected: &Signal| {
            let Some(Column::Padded(padded)) = batch.take(&expected.name) else {
                return Err(Error::Data(format!("both feeds must give {expected}")));
            };
            let [frames, bins, channels] = expected.shape;
            if padded.ragged || signal(&expected.name, &padded) != *expected {
                return Err(Error::Data(format!(
                    "the network takes rows of one shape, and not every row is {expected}; in the \
                     feed, give them one length with crop(), and one number of channels"
                )));
            }
            match padded.values {
                Values::F32(values) => Ok(device.upload(values, [rows, frames, bins, channels])),
                _ => Err(Error::Data(format!(
                    "the network takes {expected} as f32; drop quantize() from the feed"
                ))),
            }
        };
        let signals = self.layout.signals.iter().map(&mut upload).collect::<Result<_>>()?;
        let classes = match batch.take(LABEL) {
            Some(Column::Plain(labels)) => device.upload(self.indices_of(&labels)?, [rows]).int(),
            _ if self.indices.is_empty() => Tensor::zeros([rows], &device.burn),
            _ => return Err(Error::Data(format!("both feeds must give `{LABEL}`"))),
        };
        Ok(Batch { signals, classes })
    }

    /// The class index of each label. Floats hold any index, and are uploaded like the signals.
    fn indices_of(&self, labels: &ArrayRef) -> Result<Vec<f32>> {
        let index = |label: Option<&str>| Some(*self.indices.get(label?)? as f32);
        (text(labels)?.iter().map(index).collect::<Option<_>>())
            .ok_or_else(|| Error::Data(format!("`{LABEL}` must not be random")))
    }
}
