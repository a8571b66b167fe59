//! Builds arrays of tensors.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewBuilder};
use arrow::buffer::Buffer;
use arrow::datatypes::ArrowNativeType;
use bytemuck::Pod;

use crate::Fault;
use crate::tensor::Trailer;
use crate::{Format, Location, Payload};

/// Arrow stores a view's length in 32 bits.
const MAX_BYTES: usize = u32::MAX as usize - 1024;

impl Format {
    /// Refuses a tensor that is empty or too large, before anything is allocated for it.
    pub fn check_size(&self) -> Result<(), Fault> {
        match self.frames.checked_mul(self.frame_values() * self.encoding.width()) {
            Some(0) => Err(Fault::invalid("the result would be empty")),
            Some(1..=MAX_BYTES) => Ok(()),
            _ => Err(Fault::invalid(
                "the result would exceed the limit of 4 GiB for one value; cut the audio with windows() or segment()",
            )),
        }
    }
}

/// Turns a kernel's output into a tensor's bytes by appending the trailer in place. The last
/// `padding` frames are padding.
pub fn seal<T: Pod + ArrowNativeType>(
    format: &Format,
    padding: usize,
    mut values: Vec<T>,
) -> Result<Buffer, Fault> {
    check_values(format, &values)?;
    let (count, trailer): (&[u32], _) = match padding {
        0 => (&[], Trailer::in_memory(format)),
        _ => (&[padding as u32], Trailer::padded(format)),
    };
    let count: &[T] = bytemuck::cast_slice(count);
    let trailer: &[T] = bytemuck::cast_slice(std::slice::from_ref(&trailer));
    values.reserve_exact(count.len() + trailer.len());
    values.extend_from_slice(count);
    values.extend_from_slice(trailer);
    Ok(Buffer::from_vec(values))
}

/// As [`seal`] with no padding, for a tensor that is used many times. Its hash is computed now, and
/// is [known](crate::Tensor::known_hash) from then on.
pub fn seal_hashed(format: &Format, mut values: Vec<f32>) -> Result<Buffer, Fault> {
    check_values(format, &values)?;
    let checksum = Location::checksum_of(bytemuck::cast_slice(&values));
    let end = [&checksum[..], bytemuck::bytes_of(&Trailer::hashed(format))].concat();
    let end: Vec<f32> = bytemuck::pod_collect_to_vec(&end);
    values.reserve_exact(end.len());
    values.extend(end);
    Ok(Buffer::from_vec(values))
}

fn check_values<T>(format: &Format, values: &[T]) -> Result<(), Fault> {
    format.check_size()?;
    if size_of_val(values) != format.bytes() {
        return Err(Fault::invalid(format!("{} values do not make {format}", values.len())));
    }
    Ok(())
}

/// Builds a [`TENSOR`](crate::TENSOR) array.
#[derive(Debug)]
pub struct TensorBuilder(BinaryViewBuilder);

impl TensorBuilder {
    /// A builder with room for `rows`.
    pub fn with_capacity(rows: usize) -> Self {
        Self(BinaryViewBuilder::with_capacity(rows))
    }

    /// Adds a stored tensor by its format and location.
    pub fn push_stored(&mut self, format: &Format, location: &Location) {
        self.push_part(format, &Payload::new(format, *location));
    }

    /// Adds a stored tensor by its format and its payload, of which it may be only a part.
    pub fn push_part(&mut self, format: &Format, payload: &Payload) {
        let mut bytes = [0; Payload::MAX_BODY_BYTES + size_of::<Trailer>()];
        let body = payload.write_body(&mut bytes);
        let end = body + size_of::<Trailer>();
        bytes[body..end].copy_from_slice(bytemuck::bytes_of(&Trailer::stored(format)));
        self.0.append_value(&bytes[..end]);
    }

    /// Adds a null.
    pub fn push_null(&mut self) {
        self.0.append_null();
    }

    /// Adds the output of [`seal`] as its own buffer, so that filters and `CASE` do not copy it.
    pub fn push_sealed(&mut self, tensor: Buffer) -> Result<(), Fault> {
        let length = tensor.len() as u32;
        let block = self.0.append_block(tensor);
        self.0.try_append_view(block, 0, length).map_err(Fault::invalid)
    }

    /// The array.
    pub fn finish(mut self) -> ArrayRef {
        Arc::new(self.0.finish())
    }
}
