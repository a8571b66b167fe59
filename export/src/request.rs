//! What to export, and what an export wrote.

use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

/// The layout of an export's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// A NeMo manifest for each split, and a file for each sound or array.
    Nemo,
    /// Lhotse's cuts for each split, and a file for each sound or array.
    Lhotse,
    /// A Kaldi data folder for each split, and a file for each sound or array.
    Kaldi,
    /// Tar shards.
    Webdataset,
    /// Parquet shards with the sounds embedded, as Hugging Face's `datasets` stores them.
    Parquet,
}

impl FromStr for ExportFormat {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "nemo" => Ok(Self::Nemo),
            "lhotse" => Ok(Self::Lhotse),
            "kaldi" => Ok(Self::Kaldi),
            "webdataset" => Ok(Self::Webdataset),
            "parquet" => Ok(Self::Parquet),
            _ => Err("use nemo, lhotse, kaldi, webdataset or parquet"),
        }
    }
}

/// How sounds are encoded. A sound that FLAC or Opus would clip or cannot hold is written as WAV.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    /// 16 bits where that is exact, and otherwise 24.
    #[default]
    Flac,
    /// Always exact: 16 bits where they suffice, and otherwise 32-bit floats.
    Wav,
    /// Lossy, at 32 kbit/s for each channel, or 64 kbit/s above 24 kHz.
    Opus,
}

impl Codec {
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Flac => "flac",
            Self::Wav => "wav",
            Self::Opus => "opus",
        }
    }
}

impl FromStr for Codec {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Flac, Self::Wav, Self::Opus].into_iter();
        all.find(|codec| codec.suffix() == name).ok_or("use flac, wav or opus")
    }
}

/// What to export, and where to.
#[derive(Clone, Debug)]
pub struct ExportRequest {
    /// A folder on a local disk that does not exist yet, or is empty.
    pub out: PathBuf,
    /// The folder's layout.
    pub format: ExportFormat,
    /// The query that chooses rows and columns; by default all of them.
    pub sql: Option<String>,
    /// How sounds are encoded.
    pub codec: Codec,
    /// A tar or Parquet shard ends with the row that takes it past this size.
    pub shard_bytes: u64,
}

impl ExportRequest {
    /// The default of [`Self::shard_bytes`].
    pub const SHARD_BYTES: u64 = 500_000_000;

    /// A request for all rows and columns, with sounds in FLAC.
    pub fn new(out: impl Into<PathBuf>, format: ExportFormat) -> Self {
        let (out, codec) = (out.into(), Codec::default());
        Self { out, format, sql: None, codec, shard_bytes: Self::SHARD_BYTES }
    }
}

/// What an export wrote.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ExportReport {
    /// The number of rows.
    pub rows: u64,
    /// Their duration.
    pub seconds: f64,
    /// The manifests or shards, as paths within the export's folder.
    pub files: Vec<String>,
    /// How many sounds were rounded to 24 bits for FLAC.
    pub rounded: u64,
    /// How many sounds were written as WAV, because the codec would clip them or cannot hold them.
    pub as_wav: u64,
}
