//! The SQL functions over audio, their registry, and compiled row-wise programs.
//!
//! Built-in functions and users' own implement [`Function`]. Each built-in one is a [`Definition`]:
//! a table of parameters and a kernel for one row. A [`Program`] evaluates expressions over
//! functions without planning a query.

mod audio;
mod choices;
mod condition;
mod context;
mod conversions;
mod error;
mod function;
mod functions;
mod message;
mod npy;
mod program;
mod user;

pub use audio::{
    Selection, decoder_of, identify_recordings, installed_ffmpeg, take_silenced_mixes,
};
pub use choices::OwnRows;
pub use condition::{Candidates, Condition};
pub use context::Context;
pub use error::{Error, Fatal, Result};
pub use function::{
    Arguments, Batching, CallSite, Definition, Function, FunctionError, Group, Param, Results, Step,
};
pub use functions::{FUNCTIONS, aggregates, find_function, udfs, window_udf};
pub use program::{Failure, Output, Program, Slicer, Streaming, run_rows};
pub use user::{
    Chunks, Elements, FunctionRecord, Functions, Parameter, Row, Signature, TensorValue, Type,
    Value,
};
pub use wavefeed_dsp::Decoder;
