//! One row, with its sounds encoded and its arrays read.

use std::fmt::Display;

use arrow::array::{Array as _, RecordBatch};
use arrow::json::LineDelimitedWriter;
use arrow::util::display::array_value_to_string;
use serde_json::{Map, Value};
use wavefeed_sql::LoadedTensor;
use wavefeed_tensor::{AudioColumn, tensor_at};
use wavefeed_udfs::Context;

use crate::Codec;
use crate::array::Array;
use crate::columns::{Column, Columns};
use crate::error::{ExportError, Result};
use crate::sound::Sound;

#[derive(Debug)]
pub(crate) struct Clip {
    /// The row's position in the result, counted from 0.
    pub(crate) number: usize,
    /// The column `id` as text, or else the row's position, counted from 1.
    pub(crate) id: String,
    /// What the names of the row's files start with.
    pub(crate) name: String,
    pub(crate) row: RecordBatch,
    /// One for each of [`Columns::sounds`].
    pub(crate) sounds: Vec<Option<Sound>>,
    /// One for each of [`Columns::arrays`].
    pub(crate) arrays: Vec<Option<Array>>,
}

impl Clip {
    /// A row whose sounds and arrays are yet to be [loaded](Self::load).
    pub(crate) fn new(
        number: usize,
        row: RecordBatch,
        name: impl FnOnce(&str) -> String,
    ) -> Result<Self> {
        let id = text_in(&row, "id")?.filter(|id| !id.is_empty());
        let id = id.unwrap_or_else(|| (number + 1).to_string());
        Ok(Self { number, name: name(&id), id, row, sounds: Vec::new(), arrays: Vec::new() })
    }

    pub(crate) fn load(
        &mut self,
        columns: &Columns,
        codec: Codec,
        context: &Context,
    ) -> Result<()> {
        let sounds = columns.sounds.iter().map(|column| self.sound(column, codec, context));
        self.sounds = sounds.collect::<Result<_>>()?;
        let arrays = columns.arrays.iter().map(|column| self.array(column, context));
        self.arrays = arrays.collect::<Result<_>>()?;
        Ok(())
    }

    fn sound(&self, column: &Column, codec: Codec, context: &Context) -> Result<Option<Sound>> {
        let values = self.row.column(column.position);
        let reference = AudioColumn::new(values).and_then(|references| references.get(0));
        let encoded = match (reference, tensor_at(values, 0)) {
            (Some(audio), _) => {
                let wave = context.decode(audio).map_err(|fault| self.refusal(fault))?;
                Sound::encode(wave.signal(), codec)
            }
            (_, Some(tensor)) if tensor.format().is_waveform() => {
                let wave = LoadedTensor::read(&tensor, context.packs());
                Sound::encode(wave.map_err(|fault| self.refusal(fault))?.signal(), codec)
            }
            (_, Some(_)) => return Err(self.mixed(column)),
            _ => return Ok(None),
        };
        encoded.map(Some).map_err(|cause| self.refusal(cause))
    }

    fn array(&self, column: &Column, context: &Context) -> Result<Option<Array>> {
        let Some(tensor) = tensor_at(self.row.column(column.position), 0) else { return Ok(None) };
        if tensor.format().is_waveform() {
            return Err(self.mixed(column));
        }
        Array::read(&tensor, context.packs()).map(Some).map_err(|fault| self.refusal(fault))
    }

    fn mixed(&self, column: &Column) -> ExportError {
        let name = &column.name;
        self.refusal(format_args!("`{name}` holds both waveforms and features; give each a column"))
    }

    pub(crate) fn refusal(&self, problem: impl Display) -> ExportError {
        ExportError::Row { id: self.id.clone(), problem: problem.to_string() }
    }

    /// A column's value as text. `None` if it is null, or if there is no such column.
    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        text_in(&self.row, name)
    }

    /// The plain values that are not null.
    pub(crate) fn fields(&self, columns: &Columns) -> Result<Map<String, Value>> {
        let positions: Vec<_> = columns.plain.iter().map(|column| column.position).collect();
        let mut line = LineDelimitedWriter::new(Vec::new());
        line.write(&self.row.project(&positions)?)?;
        Ok(serde_json::from_slice(&line.into_inner())?)
    }

    /// The duration of the main sound, or else of the first array that has a time axis.
    pub(crate) fn seconds(&self) -> Option<f64> {
        let formats = self.arrays.iter().flatten().map(|array| array.format);
        let of_arrays = formats.filter(|format| format.has_time()).map(|format| format.seconds());
        self.sounds.iter().flatten().map(Sound::seconds).chain(of_arrays).next()
    }

    /// Refuses a row that a manifest cannot list: one that lacks the main sound or, where there are
    /// no sounds, the first array.
    pub(crate) fn require_main(&self, columns: &Columns) -> Result<()> {
        let sounds = columns.sounds.iter().zip(self.sounds.iter().map(Option::is_some));
        let arrays = columns.arrays.iter().zip(self.arrays.iter().map(Option::is_some));
        match sounds.chain(arrays).next() {
            Some((_, true)) => Ok(()),
            Some((Column { name, .. }, false)) => Err(self.refusal(format_args!(
                "`{name}` is null, and this format needs it in every row; add WHERE {name} IS NOT NULL"
            ))),
            None => Err(ExportError::Request(
                "the query has neither sound nor features, and this format needs one; \
                 select one, or export Parquet"
                    .into(),
            )),
        }
    }
}

fn text_in(row: &RecordBatch, name: &str) -> Result<Option<String>> {
    let values = row.column_by_name(name).filter(|values| values.logical_null_count() == 0);
    let values = values.filter(|values| tensor_at(values, 0).is_none());
    Ok(values.map(|values| array_value_to_string(values, 0)).transpose()?)
}
