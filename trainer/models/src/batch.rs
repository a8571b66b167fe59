//! A network's input: the layout of a feed's batches, and one batch on a device.

use std::fmt;

use burn::tensor::{Int, Tensor};

use crate::{Error, Result};

/// The name and the shape of one row of a waveform or feature column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    /// The column's name in the feed.
    pub name: String,
    /// Samples or frames, then bins, then channels; an axis that the column lacks is 1.
    pub shape: [usize; 3],
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.shape.iter().rposition(|&size| size != 1).unwrap_or(0) + 1;
        write!(f, "`{}` {:?}", self.name, &self.shape[..axes])
    }
}

/// What every batch of a feed holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The waveform and feature columns, in the feed's order.
    pub signals: Vec<Signal>,
    /// The number of distinct values in the `label` column; 0 if there is no such column.
    pub classes: usize,
}

impl Layout {
    /// Finds the signal called `name`, with its index.
    pub(crate) fn signal(&self, name: &str) -> Result<(usize, &Signal)> {
        self.signals.iter().enumerate().find(|(_, signal)| signal.name == name).ok_or_else(|| {
            Error::Layout(format!("it needs a waveform or feature column named `{name}`"))
        })
    }

    /// The index and the `[frames, bins]` of the signal `name`, which must be mono features.
    pub(crate) fn features(&self, name: &str) -> Result<(usize, [usize; 2])> {
        match self.signal(name)? {
            (index, &Signal { shape: [frames, bins, 1], .. }) if bins > 1 => {
                Ok((index, [frames, bins]))
            }
            (_, signal) => Err(Error::Layout(format!(
                "{signal} must be features of one channel, such as log_mel(mono(…))"
            ))),
        }
    }

    /// The number of classes, which must be at least two for a classifier.
    pub(crate) fn distinct_classes(&self) -> Result<usize> {
        match self.classes {
            0 => Err(Error::Layout("it needs a column named `label`".into())),
            1 => Err(Error::Layout(
                "every clip has the same `label`; add clips of a second class or speaker".into(),
            )),
            classes => Ok(classes),
        }
    }
}

/// One batch on a device.
#[derive(Clone, Debug)]
pub struct Batch {
    /// `[rows, time, bins, channels]` for each of the [`Layout`]'s signals.
    pub signals: Vec<Tensor<4>>,
    /// Each row's class; zeros when the feed has no `label`.
    pub classes: Tensor<1, Int>,
}

impl Batch {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.classes.dims()[0]
    }

    /// A signal as `[rows, channels, time, bins]`.
    pub(crate) fn image(&self, index: usize) -> Tensor<4> {
        self.signals[index].clone().permute([0, 3, 1, 2])
    }

    pub(crate) fn autodiff(&self) -> Self {
        Self {
            signals: self.signals.iter().cloned().map(Tensor::autodiff).collect(),
            classes: self.classes.clone().autodiff(),
        }
    }
}
