//! References to sound, and reading what they refer to.

mod digest;
mod embedded;
mod recordings;
mod reference;
mod span;

pub(crate) use digest::excerpt_digest;
pub use digest::identify_recordings;
pub use recordings::FileCheck;
pub(crate) use recordings::Recordings;
pub use reference::{AudioColumn, AudioRef, AudioRefBuilder};
pub(crate) use span::Span;
