//! Sorts a query's columns into sounds, arrays and plain values.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;
use wavefeed_tensor::{AudioRef, Format, TENSOR, tensor_at};

use crate::error::{Result, refuse};
use crate::names::Labels;

/// Words that a format gives a meaning of its own in the name of a file or a key.
const RESERVED: &[&str] =
    &["audio", "text", "file", "wav", "feats", "spk", "dur", "lang", "exact_id", "exact_speaker"];

#[derive(Debug)]
pub(crate) struct Column {
    pub(crate) position: usize,
    pub(crate) name: String,
    /// The name as part of a file's name.
    pub(crate) label: String,
    /// The format of the first value, in a column of tensors that has one.
    pub(crate) format: Option<Format>,
}

#[derive(Debug, Default)]
pub(crate) struct Columns {
    /// Waveforms, and then references. The first is the row's main sound.
    pub(crate) sounds: Vec<Column>,
    /// Features and tokens. A column of tensors that are all null counts as one.
    pub(crate) arrays: Vec<Column>,
    pub(crate) plain: Vec<Column>,
}

impl Columns {
    /// A tensor's type does not show whether it is a waveform, so this takes `rows` until it has
    /// seen a value of each column of tensors.
    pub(crate) fn of(
        schema: &Schema,
        rows: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Self> {
        let fields = schema.fields();
        if let Some(name) = fields.iter().map(|field| field.name()).duplicates().next() {
            return refuse(format!("two columns are called `{name}`; rename one with AS"));
        }
        let formats = first_formats(schema, rows)?;
        let kind = |position: usize| match (fields[position].data_type(), formats[position]) {
            (_, Some(format)) if format.is_waveform() => Kind::Waveform,
            (data_type, _) if AudioRef::is_type(data_type) => Kind::Reference,
            (&TENSOR, _) => Kind::Array,
            _ => Kind::Plain,
        };
        let (mut columns, mut labels) = (Self::default(), Labels::default());
        labels.reserve(RESERVED);
        for position in (0..fields.len()).sorted_by_key(|&position| kind(position)) {
            let name = fields[position].name().clone();
            let is_main = columns.sounds.is_empty() && kind(position) <= Kind::Reference;
            let label = if is_main && name == "audio" { name.clone() } else { labels.next(&name) };
            let group = match kind(position) {
                Kind::Waveform | Kind::Reference => &mut columns.sounds,
                Kind::Array => &mut columns.arrays,
                Kind::Plain => &mut columns.plain,
            };
            group.push(Column { position, name, label, format: formats[position] });
        }
        Ok(columns)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Waveform,
    Reference,
    Array,
    Plain,
}

fn first_formats(
    schema: &Schema,
    mut rows: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Vec<Option<Format>>> {
    let mut formats = vec![None; schema.fields().len()];
    let types = || schema.fields().iter().map(|field| field.data_type());
    let is_unknown = |(it, format): (&DataType, &Option<Format>)| *it == TENSOR && format.is_none();
    while types().zip(&formats).any(is_unknown)
        && let Some(row) = rows.next()
    {
        for (format, column) in formats.iter_mut().zip(row?.columns()) {
            *format = format.or_else(|| tensor_at(column, 0).map(|tensor| *tensor.format()));
        }
    }
    Ok(formats)
}
