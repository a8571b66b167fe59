//! Waveforms and features, and how they travel in Arrow arrays.

mod builder;
mod format;
mod tensor;

pub use builder::TensorBuilder;
pub(crate) use builder::{filled, seal};
pub use format::{Encoding, Format, Scale};
pub use tensor::{Checksum, Location, TENSOR, Tensor};
