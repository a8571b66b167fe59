//! Reads NumPy's `.npy` files of plain numbers.

use std::io;

use arrow::array::{ArrayData, ArrayRef, UInt32Array, make_array};
use arrow::buffer::Buffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use wavefeed_files::File;
use wavefeed_tensor::Format;

/// NumPy itself refuses a header of over 10,000 bytes.
const HEAD_BYTES: u64 = 10_012;

/// Numbers in row-major order.
#[derive(Debug)]
pub(crate) struct Numbers {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: ArrayRef,
}

impl Numbers {
    /// Reverses the order of the axes. There must be fewer than 2³² values.
    pub(crate) fn transposed(self) -> Result<Self, ArrowError> {
        let (mut positions, mut stride) = (vec![0], 1);
        for &length in self.shape.iter().rev() {
            let along = |first: u32| (0..length as u32).map(move |index| first + index * stride);
            positions = positions.into_iter().flat_map(along).collect();
            stride *= length as u32;
        }
        let values = take(&self.values, &UInt32Array::from(positions), None)?;
        Ok(Self { shape: self.shape.into_iter().rev().collect(), values })
    }
}

pub(crate) fn read(file: &File) -> io::Result<Numbers> {
    let head = file.read_up_to(0, HEAD_BYTES)?;
    let (start, header) = header(&head).ok_or_else(|| {
        invalid("this is no .npy file; save one array with numpy.save, and not as .npz")
    })?;
    let (descr, is_fortran, mut shape) = fields(header).ok_or_else(|| {
        invalid("its header does not describe a plain array; save one with numpy.save")
    })?;
    let (data_type, width) = element(descr)
        .ok_or_else(|| invalid(format!("it holds '{descr}'; save floats, integers or booleans")))?;
    let count = shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length));
    let present = file.size().saturating_sub(start as u64);
    let fills_file = |count: &usize| count.checked_mul(width) == usize::try_from(present).ok();
    let count = count.filter(fills_file).ok_or_else(|| {
        invalid(format!(
            "its {present} bytes of values do not make the shape {shape:?}; save it again"
        ))
    })?;
    Format::waveform(count, 1, 1).check_size().map_err(invalid)?;

    // Words of 64 bits are aligned for any element.
    let mut words = vec![0u64; (count * width).div_ceil(8)];
    let bytes = &mut bytemuck::cast_slice_mut::<_, u8>(&mut words)[..count * width];
    file.read_exact_at(bytes, start as u64)?;
    if descr.starts_with('>') != cfg!(target_endian = "big") {
        bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    let data = ArrayData::builder(data_type).len(count).add_buffer(Buffer::from_vec(words)).build();
    let values = make_array(data.map_err(invalid)?);
    if is_fortran {
        shape.reverse();
        return Numbers { shape, values }.transposed().map_err(invalid);
    }
    Ok(Numbers { shape, values })
}

fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

/// Where the values start, and the text of the header.
fn header(head: &[u8]) -> Option<(usize, &str)> {
    let (first, length) = match *head.strip_prefix(b"\x93NUMPY")? {
        [1, 0, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0])),
        [2 | 3, 0, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return None,
    };
    let end = first + length as usize;
    Some((end, str::from_utf8(head.get(first..end)?).ok()?))
}

/// Parses a header such as `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }`.
fn fields(header: &str) -> Option<(&str, bool, Vec<usize>)> {
    let value = |key| Some(header.split_once(key)?.1.trim_start().strip_prefix(':')?.trim_start());
    let (descr, _) = value("'descr'")?.strip_prefix('\'')?.split_once('\'')?;
    let order = value("'fortran_order'")?;
    let is_fortran = order.starts_with("True");
    (is_fortran || order.starts_with("False")).then_some(())?;
    let (lengths, _) = value("'shape'")?.strip_prefix('(')?.split_once(')')?;
    // Python 2 wrote long integers with an `L`.
    let lengths = lengths.split(',').map(|length| length.trim().trim_end_matches('L'));
    let shape = lengths.filter(|length| !length.is_empty()).map(|length| length.parse().ok());
    Some((descr, is_fortran, shape.collect::<Option<_>>()?))
}

/// The type and the width of the elements that NumPy describes as, for example, `<f4`.
fn element(descr: &str) -> Option<(DataType, usize)> {
    let data_type = match descr.strip_prefix(['<', '>', '|'])? {
        "f2" => DataType::Float16,
        "f4" => DataType::Float32,
        "f8" => DataType::Float64,
        "i1" => DataType::Int8,
        "i2" => DataType::Int16,
        "i4" => DataType::Int32,
        "i8" => DataType::Int64,
        "u1" | "b1" => DataType::UInt8,
        "u2" => DataType::UInt16,
        "u4" => DataType::UInt32,
        "u8" => DataType::UInt64,
        _ => return None,
    };
    let width = data_type.primitive_width()?;
    Some((data_type, width))
}
