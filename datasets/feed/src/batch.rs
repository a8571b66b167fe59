//! What a feed delivers.

use arrow::array::ArrayRef;
use half::f16;

/// The rows of one step, column by column in the order of the query.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// The number of rows.
    pub rows: usize,
    /// The columns, with their names.
    pub columns: Vec<(String, Column)>,
}

/// One column of a batch.
#[derive(Clone, Debug)]
pub enum Column {
    /// Waveforms or features.
    Padded(Padded),
    /// Text, numbers and anything else.
    Plain(ArrayRef),
}

/// Tensors padded to the longest among them.
#[derive(Clone, Debug, PartialEq)]
pub struct Padded {
    /// The values in row-major order.
    pub values: Values,
    /// `[batch, time]`, then bins for features, then channels if there are several.
    pub shape: Vec<usize>,
    /// Each row's length in samples or frames, excluding all padding, even that of `crop` and
    /// `pad`.
    pub lengths: Vec<i64>,
    /// Whether the query gave rows of several sizes, so that the batch had to pad some.
    pub ragged: bool,
}

/// A padded column's values: `f32`, unless the query's last call is `quantize`.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// The default.
    F32(Vec<f32>),
    /// After `quantize(x, 'f16')`.
    F16(Vec<f16>),
    /// After `quantize(x, 'i16')`: 16-bit PCM.
    I16(Vec<i16>),
    /// Integers, such as tokens.
    I64(Vec<i64>),
}

impl Batch {
    /// The column of that name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|(own, _)| own == name).map(|(_, column)| column)
    }

    /// Removes and returns the column of that name.
    pub fn take(&mut self, name: &str) -> Option<Column> {
        let position = self.columns.iter().position(|(own, _)| own == name)?;
        Some(self.columns.remove(position).1)
    }

    pub(crate) fn bytes(&self) -> usize {
        let bytes = |(_, column): &(String, Column)| match column {
            Column::Padded(Padded { values: Values::F32(values), .. }) => {
                size_of_val(values.as_slice())
            }
            Column::Padded(Padded { values: Values::I64(values), .. }) => {
                size_of_val(values.as_slice())
            }
            Column::Padded(Padded { shape, .. }) => 2 * shape.iter().product::<usize>(),
            Column::Plain(array) => array.get_buffer_memory_size(),
        };
        self.columns.iter().map(bytes).sum()
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Padded(a), Self::Padded(b)) => a == b,
            (Self::Plain(a), Self::Plain(b)) => a == b,
            _ => false,
        }
    }
}
