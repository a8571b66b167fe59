//! Features or tokens, in the forms that other tools read arrays in.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int32Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use itertools::Itertools;
use wavefeed_tensor::{Fault, Format, Packs, Tensor};

/// A tensor that is not a waveform, as 32-bit floats or integers.
#[derive(Debug)]
pub(crate) struct Array {
    pub(crate) format: Format,
    words: Vec<u32>,
}

impl Array {
    pub(crate) fn read(tensor: &Tensor<'_>, packs: &Packs) -> Result<Self, Fault> {
        let mut words = vec![0; tensor.format().values()];
        tensor.read_words(packs, &mut words)?;
        Ok(Self { format: tensor.format().exact(), words })
    }

    /// The file that NumPy's `save` would write.
    pub(crate) fn to_npy(&self) -> Vec<u8> {
        const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
        let element = if self.format.is_integer() { "<i4" } else { "<f4" };
        let shape = self.format.shape().iter().join(", ");
        let header =
            format!("{{'descr': '{element}', 'fortran_order': False, 'shape': ({shape},)}}");
        // The header ends in a newline, and the values start at a multiple of 64 bytes.
        let before = MAGIC.len() + size_of::<u16>();
        let width = (before + header.len() + 1).next_multiple_of(64) - before - 1;
        let header = format!("{header:width$}\n");
        let mut file = [MAGIC, &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
        file.extend_from_slice(bytemuck::cast_slice(&self.words));
        file
    }

    /// A vector or a matrix in Kaldi's binary form. `None` if there are three axes.
    pub(crate) fn to_kaldi(&self) -> Option<Vec<u8>> {
        // Kaldi writes an integer after its size.
        let integer = |word: u32| [4].into_iter().chain(word.to_le_bytes());
        let (shape, is_integer) = (self.format.shape(), self.format.is_integer());
        let mut file = match (shape.len(), is_integer) {
            (1, true) => b"\0B".to_vec(),
            (1, false) => b"\0BFV ".to_vec(),
            // Kaldi has no matrix of integers, and doubles hold them exactly.
            (2, true) => b"\0BDM ".to_vec(),
            (2, false) => b"\0BFM ".to_vec(),
            _ => return None,
        };
        file.extend(shape.iter().flat_map(|&length| integer(length as u32)));
        let words = self.words.iter().copied();
        match (shape.len(), is_integer) {
            (1, true) => file.extend(words.flat_map(integer)),
            (_, true) => {
                file.extend(words.flat_map(|it| f64::from(it.cast_signed()).to_le_bytes()))
            }
            _ => file.extend_from_slice(bytemuck::cast_slice(&self.words)),
        }
        Some(file)
    }

    /// The type of [`Self::into_lists`] for an array of this format.
    pub(crate) fn list_type(format: &Format) -> DataType {
        let element = if format.is_integer() { DataType::Int32 } else { DataType::Float32 };
        format.shape().iter().fold(element, |inner, _| DataType::new_list(inner, true))
    }

    /// One row of lists, nested one deep for each axis. There must be under 2³¹ values.
    pub(crate) fn into_lists(self) -> Result<ArrayRef, ArrowError> {
        let values: ArrayRef = match self.format.is_integer() {
            true => Arc::new(Int32Array::from(bytemuck::cast_vec::<_, i32>(self.words))),
            false => Arc::new(Float32Array::from(bytemuck::cast_vec::<_, f32>(self.words))),
        };
        self.format.shape().into_iter().rev().try_fold(values, |inner, length| {
            let field = Arc::new(Field::new_list_field(inner.data_type().clone(), true));
            let offsets = OffsetBuffer::from_repeated_length(length, inner.len() / length);
            Ok(Arc::new(ListArray::try_new(field, offsets, inner, None)?) as ArrayRef)
        })
    }
}
