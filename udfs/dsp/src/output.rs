//! The buffers that kernels return.

use crate::KernelError;

/// Room for a caller to append a value's description without moving the value.
pub(crate) const SPARE: usize = 32;
const MAX_BYTES: u64 = 4 << 30;

/// An empty buffer for a result of this shape, unless the result is too large.
pub(crate) fn for_shape(shape: &[usize]) -> Result<Vec<f32>, KernelError> {
    let bytes = shape.iter().fold(4u64, |bytes, &side| bytes.saturating_mul(side as u64));
    if bytes > MAX_BYTES {
        return Err(KernelError::TooLarge { bytes });
    }
    Ok(with_room(shape.iter().product()))
}

/// An empty buffer for a result that is known not to be too large.
pub(crate) fn with_room(len: usize) -> Vec<f32> {
    Vec::with_capacity(len + SPARE)
}

/// Collects a result that is no larger than its input.
pub(crate) fn collect(values: impl ExactSizeIterator<Item = f32>) -> Vec<f32> {
    let mut output = with_room(values.len());
    output.extend(values);
    output
}
