//! Pads and stacks a batch's tensors. Stored tensors are read directly into the batch's buffer.

use std::time::{Duration, Instant};

use bytemuck::Pod;
use half::f16;
use wavefeed_tensor::{Encoding, Fault, Format, Scale, Tensor};

use crate::error::{FeedError, Result};
use crate::sampler::Occurrence;
use crate::selection::Selection;
use crate::{Padded, Values};

const MAX_BATCH_BYTES: usize = 16 << 30;

/// The parts of a format that must match for tensors to be batched together.
pub(crate) type Kind = (u32, u32, usize, usize, Scale, bool);

pub(crate) fn kind(format: &Format) -> Kind {
    (format.rate, format.hop, format.bins, format.channels, format.scale, format.is_integer())
}

pub(crate) struct Collator<'a> {
    selection: &'a Selection,
    occurrences: &'a [Occurrence],
    pad_value: Option<f32>,
    /// The limit on rows × longest row, in seconds.
    budget: Option<f64>,
    pub(crate) read_time: Duration,
}

impl<'a> Collator<'a> {
    pub(crate) fn new(
        selection: &'a Selection,
        occurrences: &'a [Occurrence],
        pad_value: Option<f32>,
        budget: Option<f64>,
    ) -> Self {
        Self { selection, occurrences, pad_value, budget, read_time: Duration::ZERO }
    }

    /// Returns one tensor per row of the batch, or an error if they cannot be batched together.
    pub(crate) fn check<'t>(
        &self,
        column: &str,
        tensors: impl Iterator<Item = Option<Tensor<'t>>>,
    ) -> Result<Vec<Tensor<'t>>> {
        let mut checked: Vec<Tensor<'t>> = Vec::with_capacity(self.occurrences.len());
        for (occurrence, tensor) in self.occurrences.iter().zip(tensors) {
            let row_error =
                |cause: String| self.selection.row_error(occurrence.row as usize, cause);
            let tensor = tensor.ok_or_else(|| {
                row_error(format!("`{column}` is null; leave such rows out with WHERE"))
            })?;
            let format = tensor.format();
            if matches!(requested_encoding(&tensor), Encoding::I16 | Encoding::U8)
                && !format.is_pcm()
            {
                return Err(row_error(format!(
                    "`{column}` would lose its scale as {}; a feed gives f32, f16, or i16 for a waveform within full scale",
                    format.encoding.name()
                )));
            }
            if let Some(first) =
                checked.first().map(Tensor::format).filter(|first| kind(first) != kind(format))
            {
                return Err(self.mixed(column, first, format, occurrence));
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
        let formats = tensors.iter().map(Tensor::format).zip(self.occurrences);
        let (longest, occurrence) =
            formats.max_by_key(|(format, _)| format.frames).ok_or(FeedError::Empty)?;
        let (rows, seconds) = (tensors.len(), longest.seconds());
        if let Some(budget) = self.budget.filter(|&budget| rows as f64 * seconds > budget) {
            return Err(self.selection.row_error(occurrence.row as usize, format!(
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
        let packs = self.selection.query.program.context().packs();
        let started = Instant::now();
        let _prefetch = packs.prefetch(tensors.iter().filter_map(Tensor::payload));
        let has_stored = tensors.iter().any(|tensor| tensor.location().is_some());
        let all_are =
            |encoding| tensors.iter().all(|tensor| requested_encoding(tensor) == encoding);
        let width = longest.values();
        let values = if longest.is_integer() {
            let append = |tensor: &Tensor<'_>, out: &mut Vec<i64>| {
                tensor
                    .integers(packs)
                    .map(|integers| out.extend(integers.into_iter().map(i64::from)))
            };
            Values::I64(self.fill(&tensors, width, |value| value as i64, append)?)
        } else if all_are(Encoding::F16) {
            Values::F16(self.fill(&tensors, width, f16::from_f32, |tensor, out| {
                tensor.append_encoded(packs, out)
            })?)
        } else if all_are(Encoding::I16) {
            let code = |value: f32| (value * 32768.0) as i16;
            Values::I16(
                self.fill(&tensors, width, code, |tensor, out| tensor.append_encoded(packs, out))?,
            )
        } else {
            let (mut in_place, mut scratch) =
                (has_stored.then(|| packs.in_place()).flatten(), Vec::new());
            let mut upcoming = tensors.iter().skip(1);
            let append = |tensor: &Tensor<'_>, out: &mut Vec<f32>| {
                let next = upcoming.next();
                match in_place.as_mut().is_some_and(|it| tensor.append_in_place(it, next, out)) {
                    true => Ok(()),
                    false => tensor.append_to(packs, out, &mut scratch),
                }
            };
            Values::F32(self.fill(&tensors, width, |value| value, append)?)
        };
        if has_stored {
            self.read_time += started.elapsed();
        }
        let shape = [tensors.len()].into_iter().chain(longest.shape()).collect();
        Ok(Padded {
            values,
            shape,
            lengths: tensors.iter().map(|tensor| tensor.unpadded_frames() as i64).collect(),
            ragged: tensors.iter().any(|tensor| tensor.format().frames != longest.frames),
        })
    }

    fn fill<T: Pod>(
        &self,
        tensors: &[Tensor<'_>],
        width: usize,
        encode: fn(f32) -> T,
        mut append: impl FnMut(&Tensor<'_>, &mut Vec<T>) -> Result<(), Fault>,
    ) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(tensors.len() * width);
        for (row, (tensor, occurrence)) in tensors.iter().zip(self.occurrences).enumerate() {
            append(tensor, &mut values)
                .map_err(|fault| self.selection.fault_in(occurrence.row as usize, fault))?;
            let padding = encode(self.pad_value.unwrap_or(tensor.format().silence));
            values.resize((row + 1) * width, padding);
        }
        Ok(values)
    }

    fn mixed(
        &self,
        column: &str,
        first: &Format,
        second: &Format,
        occurrence: &Occurrence,
    ) -> FeedError {
        let (describe, remedy): (fn(&Format) -> String, _) = if first.rate != second.rate {
            (
                |format| format!("a rate of {} Hz", format.rate),
                "resample the audio to one rate, or select one with sample_rate()",
            )
        } else if first.channels != second.channels {
            (
                |format| format!("{} channels", format.channels),
                "call mono on the audio, or select one count with channels()",
            )
        } else {
            (
                |format| {
                    format!(
                        "{} bins of {} as {} at a hop of {}",
                        format.bins,
                        format.scale.name(),
                        format.exact().encoding.name(),
                        format.hop
                    )
                },
                "compute every row's features alike",
            )
        };
        let row = |occurrence: &Occurrence, format| {
            format!("row {} has {}", self.selection.id(occurrence.row as usize), describe(format))
        };
        FeedError::Mixed {
            column: column.to_owned(),
            first: row(&self.occurrences[0], first),
            second: row(occurrence, second),
            remedy,
        }
    }
}

/// The encoding that the query asks for. Stored tensors are delivered as `f32`; an in-memory tensor
/// has another encoding only if the query called `quantize`.
fn requested_encoding(tensor: &Tensor<'_>) -> Encoding {
    if tensor.location().is_some() {
        Encoding::F32
    } else {
        tensor.format().encoding.uncompressed()
    }
}
