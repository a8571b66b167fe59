//! Audio values, the SQL functions over them, and compiled row-wise programs.
//!
//! A [`Tensor`] (a waveform or features) travels through DataFusion as one `BinaryView` value, and
//! an [`AudioRef`] as a struct. Each [`Function`] is a table of parameters and a kernel for one
//! row. A [`Program`] evaluates expressions over them without planning a query.

mod audio;
mod context;
mod error;
mod function;
mod functions;
mod message;
mod packs;
mod program;
mod value;

pub use audio::{AudioColumn, AudioRef, AudioRefBuilder, FileCheck, identify_recordings};
pub use context::Context;
pub use error::{Error, Fault, Result};
pub use function::{Function, Group, Param, Site};
pub use functions::{FUNCTIONS, OwnRows, find_function};
pub use packs::{PackId, Packs, ReadAhead};
pub use program::{Output, Piece, Pieces, Program};
pub use value::{Checksum, Encoding, Format, Location, Scale, TENSOR, Tensor, TensorBuilder};
