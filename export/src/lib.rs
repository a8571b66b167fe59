//! Writes a query's rows in the formats of other tools.
//!
//! Every core reads and encodes rows, and one thread adds them in order to the files of their
//! split. All files are written in a hidden folder, which gets the export's name once it is whole.

mod array;
mod clip;
mod columns;
mod error;
mod export;
mod formats;
mod names;
mod output;
mod request;
mod rows;
mod sound;
mod staging;

pub use error::ExportError;
pub use export::export;
pub use names::FileNames;
pub use request::{Codec, ExportFormat, ExportReport, ExportRequest};
