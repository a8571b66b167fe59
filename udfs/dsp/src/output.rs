//! The buffers that kernels return.

use crate::KernelError;

/// Spare capacity, so that a caller can append a tensor's metadata without reallocating.
pub(crate) const SPARE_CAPACITY: usize = 32;
const MAX_BYTES: u64 = 4 << 30;

/// An empty buffer for a result of this shape, unless the result is too large.
pub(crate) fn for_shape(shape: &[usize]) -> Result<Vec<f32>, KernelError> {
    let bytes = shape.iter().fold(4u64, |bytes, &side| bytes.saturating_mul(side as u64));
    if bytes > MAX_BYTES {
        return Err(KernelError::TooLarge { bytes });
    }
    Ok(with_capacity(shape.iter().product()))
}

/// An empty buffer for a result that is known not to be too large.
pub(crate) fn with_capacity(len: usize) -> Vec<f32> {
    Vec::with_capacity(len + SPARE_CAPACITY)
}

/// Collects a result that is no larger than its input.
pub(crate) fn collect(values: impl ExactSizeIterator<Item = f32>) -> Vec<f32> {
    let mut output = with_capacity(values.len());
    output.extend(values);
    output
}
