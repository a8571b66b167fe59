//! The SQL functions over audio, their registry, and compiled row-wise programs.
//!
//! Each [`Function`] is a table of parameters and a kernel for one row. A [`Program`] evaluates
//! expressions over these functions without planning a query.

mod audio;
mod choices;
mod context;
mod error;
mod function;
mod functions;
mod message;
mod program;

pub use audio::{
    Selection, decoder_of, identify_recordings, installed_ffmpeg, take_silenced_mixes,
};
pub use choices::OwnRows;
pub use context::Context;
pub use error::{Error, Result};
pub use function::{CallSite, Function, Group, Param};
pub use functions::{FUNCTIONS, find_function, udfs};

pub use program::{Failure, Output, Program, Streaming, run_rows};
pub use wavefeed_dsp::Decoder;
