//! Plans a build: its rows, the keys of their cells, and which of those cells exist.

mod audio_file;
mod audio_files;
mod build_plan;
mod cell_index;
mod cell_plan;
mod content;
mod keys;
mod query_rows;
mod resolved_request;
mod row_plan;
mod slicer;

pub use self::audio_file::{AudioFile, FileIdentity};
pub use self::audio_files::AudioFiles;
pub(crate) use self::build_plan::BuildPlan;
pub(crate) use self::cell_index::CellIndex;
pub use self::cell_plan::{CellColumn, CellPlan};
pub use self::content::Content;
pub(crate) use self::keys::{chain, hash_span};
pub(crate) use self::query_rows::{QueryRows, check_columns, is_cell, stored_fields};
pub(crate) use self::resolved_request::{ResolvedRequest, recorded_functions, with_recorded};
pub(crate) use self::row_plan::RowPlan;
pub(crate) use self::slicer::Slicer;
