//! Manifests in, Lance datasets on disk, and training batches out.

pub mod feed;
pub mod manifest;
mod runtime;
pub mod store;

pub use runtime::block_on;
