//! Reads the audio that references point to.

mod composite;
mod digest;
mod embedded;
mod reader;
mod recordings;
mod span;

pub(crate) use digest::excerpt_digest;
pub use digest::identify_recordings;

pub(crate) use recordings::Recordings;

pub(crate) use span::Span;
