//! The arguments and results of SQL functions, and the packs that store them.
//!
//! A [`Tensor`] (a waveform or features) travels through DataFusion as one `BinaryView` value, and
//! an [`AudioRef`] as a struct. A stored tensor is only a [`Format`] and a [`Location`] until its
//! values are read from [`Packs`].

mod builder;
mod column;
mod extension;
mod fault;
mod format;
mod nested;
mod pack;
mod reference;
mod tensor;

pub use builder::{TensorBuilder, seal, seal_hashed};
pub use column::{holds_tensor, nests_tensor, payloads, tensor_at, tensors};
pub use extension::{ChannelFile, Deflated, Extension, Transform};
pub use fault::Fault;
pub use format::{Encoding, Format, Scale};
pub use nested::{Leaf, Leaves, Lists, holds_leaves, holds_reference};
pub use pack::{
    Damaged, DiskCache, Fetched, InPlace, LargeRead, Location, PackId, PackWriter, Packs, Payload,
    PayloadWriter, Prefetched, WriteError,
};
pub use reference::{AudioColumn, AudioRef, AudioRefBuilder, FileCheck};
pub use tensor::{TENSOR, Tensor, filled};
