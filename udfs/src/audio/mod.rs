//! References to sound, and reading what they refer to.

mod embedded;
mod recordings;
mod reference;

pub(crate) use recordings::Recordings;
pub use reference::{AudioColumn, AudioRef, AudioRefBuilder};
