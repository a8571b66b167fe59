//! Lays a batch's tensors side by side. Stored ones are read straight into their place.

use std::time::{Duration, Instant};

use bytemuck::Pod;
use half::f16;
use wavefeed_tensor::{Encoding, Fault, Format, Scale, Tensor};

use crate::error::{FeedError, Result};
use crate::sampler::Visit;
use crate::{Padded, Selection, Values};

const MAX_BATCH_BYTES: usize = 16 << 30;

/// What tensors must share to be batched.
pub(crate) fn kind(format: &Format) -> (u32, u32, usize, usize, Scale) {
    (format.rate, format.hop, format.bins, format.channels, format.scale)
}

pub(crate) struct Collator<'a> {
    selection: &'a Selection,
    visits: &'a [Visit],
    pad_value: Option<f32>,
    /// The most seconds that rows × longest row may come to.
    budget: Option<f64>,
    pub(crate) reading: Duration,
}

impl<'a> Collator<'a> {
    pub(crate) fn new(
        selection: &'a Selection,
        visits: &'a [Visit],
        pad_value: Option<f32>,
        budget: Option<f64>,
    ) -> Self {
        Self { selection, visits, pad_value, budget, reading: Duration::ZERO }
    }

    /// One tensor for each visit, or why they cannot share a batch.
    pub(crate) fn check<'t>(
        &self,
        column: &str,
        tensors: impl Iterator<Item = Option<Tensor<'t>>>,
    ) -> Result<Vec<Tensor<'t>>> {
        let mut checked: Vec<Tensor<'t>> = Vec::with_capacity(self.visits.len());
        for (visit, tensor) in self.visits.iter().zip(tensors) {
            let blame = |cause: String| self.selection.blame(visit.row as usize, cause);
            let tensor = tensor.ok_or_else(|| {
                blame(format!("`{column}` is null; leave such rows out with WHERE"))
            })?;
            let format = tensor.format();
            if matches!(asked_encoding(&tensor), Encoding::I16 | Encoding::U8) && !format.is_pcm() {
                return Err(blame(format!(
                    "`{column}` would lose its scale as {}; a feed gives f32, f16, or i16 for a waveform within full scale",
                    format.encoding.name()
                )));
            }
            if let Some(first) =
                checked.first().map(Tensor::format).filter(|first| kind(first) != kind(format))
            {
                return Err(self.mixed(column, first, format, visit));
            }
            checked.push(tensor);
        }
        Ok(checked)
    }

    pub(crate) fn pad<'t>(
        &mut self,
        column: &str,
        tensors: impl Iterator<Item = Option<Tensor<'t>>>,
    ) -> Result<Padded> {
        let tensors = self.check(column, tensors)?;
        let formats = tensors.iter().map(Tensor::format).zip(self.visits);
        let (longest, visit) =
            formats.max_by_key(|(format, _)| format.frames).ok_or(FeedError::Empty)?;
        let (rows, seconds) = (tensors.len(), longest.seconds());
        if let Some(budget) = self.budget.filter(|&budget| rows as f64 * seconds > budget) {
            return Err(self.selection.blame(visit.row as usize, format!(
                "`{column}` is {seconds} s long, which takes its batch of {rows} over batch_seconds={budget}; \
                 `length` must give the most seconds that the row can have after the query's calls"
            )));
        }
        if tensors.len() * longest.values() > MAX_BATCH_BYTES / size_of::<f32>() {
            let why = format!(
                "a batch of {} rows of {longest} passes 16 GiB; crop `{column}`, or use batch_seconds",
                tensors.len()
            );
            return Err(FeedError::Options(why));
        }
        let packs = self.selection.program.context().packs();
        let started = Instant::now();
        let _ahead = packs.read_ahead(tensors.iter().filter_map(Tensor::payload));
        self.reading += started.elapsed();
        let all_are = |encoding| tensors.iter().all(|tensor| asked_encoding(tensor) == encoding);
        let width = longest.values();
        let values = if all_are(Encoding::F16) {
            Values::F16(self.fill(&tensors, width, f16::from_f32, |tensor, out| {
                tensor.append_encoded(packs, out)
            })?)
        } else if all_are(Encoding::I16) {
            let code = |value: f32| (value * 32768.0) as i16;
            Values::I16(
                self.fill(&tensors, width, code, |tensor, out| tensor.append_encoded(packs, out))?,
            )
        } else {
            let mut scratch = Vec::new();
            Values::F32(self.fill(
                &tensors,
                width,
                |value| value,
                |tensor, out| tensor.append_to(packs, out, &mut scratch),
            )?)
        };
        let shape = [tensors.len()].into_iter().chain(longest.shape()).collect();
        Ok(Padded {
            values,
            shape,
            lengths: tensors.iter().map(|tensor| tensor.unpadded_frames() as i64).collect(),
            ragged: tensors.iter().any(|tensor| tensor.format().frames != longest.frames),
        })
    }

    fn fill<T: Pod>(
        &mut self,
        tensors: &[Tensor<'_>],
        width: usize,
        encode: fn(f32) -> T,
        mut append: impl FnMut(&Tensor<'_>, &mut Vec<T>) -> Result<(), Fault>,
    ) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(tensors.len() * width);
        for (row, (tensor, visit)) in tensors.iter().zip(self.visits).enumerate() {
            let started = Instant::now();
            append(tensor, &mut values)
                .map_err(|fault| self.selection.fault_in(visit.row as usize, fault))?;
            if tensor.location().is_some() {
                self.reading += started.elapsed();
            }
            let padding = encode(self.pad_value.unwrap_or(tensor.format().silence));
            values.resize((row + 1) * width, padding);
        }
        Ok(values)
    }

    fn mixed(&self, column: &str, first: &Format, second: &Format, visit: &Visit) -> FeedError {
        let (describe, remedy): (fn(&Format) -> String, _) = if first.rate != second.rate {
            (
                |format| format!("a rate of {} Hz", format.rate),
                "resample the sound to one rate, or select one with sample_rate()",
            )
        } else if first.channels != second.channels {
            (
                |format| format!("{} channels", format.channels),
                "call mono on the sound, or select one count with channels()",
            )
        } else {
            (
                |format| {
                    format!(
                        "{} bins of {} at a hop of {}",
                        format.bins,
                        format.scale.name(),
                        format.hop
                    )
                },
                "compute every row's features alike",
            )
        };
        let row = |visit: &Visit, format| {
            format!("row {} has {}", self.selection.id(visit.row as usize), describe(format))
        };
        FeedError::Mixed {
            column: column.to_owned(),
            first: row(&self.visits[0], first),
            second: row(visit, second),
            remedy,
        }
    }
}

/// Only `quantize` leaves a tensor in memory that is not exact, so that is the query asking.
fn asked_encoding(tensor: &Tensor<'_>) -> Encoding {
    if tensor.location().is_some() { Encoding::F32 } else { tensor.format().encoding }
}
