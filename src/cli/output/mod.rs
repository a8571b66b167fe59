//! Writes a query's rows as text, as Parquet or as WAV files.

mod audio_folder;
mod formats;
mod tensor_values;
mod tensors;

pub(super) use audio_folder::AudioFolder;
pub(super) use formats::{OutputFormat, write_rows};
pub(super) use tensors::Tensors;
