//! Reads the audio that references point to.

mod cancellation;
mod composite;
mod decoder;
mod digest;
mod embedded;
mod reader;
mod recordings;
mod span;

pub(crate) use cancellation::Cancellation;
pub use cancellation::take_silenced_mixes;
pub use decoder::{Selection, decoder_of, installed_ffmpeg};
pub(crate) use digest::excerpt_digest;
pub use digest::identify_recordings;

pub(crate) use recordings::Recordings;

pub(crate) use span::Span;
