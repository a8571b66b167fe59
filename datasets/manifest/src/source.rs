//! A source as the user names it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use wavefeed_files as files;
use wavefeed_spool::Spool;

use crate::error::Result;

const MAX_SHARDS: u64 = 1_000_000;

/// A manifest, a corpus folder or an archive.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The path or URL.
    pub path: PathBuf,
    /// The split for rows that have none of their own.
    pub split: Option<String>,
}

impl Source {
    /// Parses `PATH` or `SPLIT=PATH`. An argument that exists as a path is never split at `=`.
    pub fn parse(argument: &OsStr) -> Self {
        let is_name = |split: &str| {
            !split.is_empty() && split.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        match argument.to_str().and_then(|argument| argument.split_once('=')) {
            Some((split, path))
                if is_name(split) && !path.is_empty() && !Path::new(argument).exists() =>
            {
                Self { path: path.into(), split: Some(split.to_owned()) }
            }
            _ => Self { path: argument.into(), split: None },
        }
    }
}

/// Expands a brace range such as `shard-{000..127}.tar`. Any other path is returned unchanged.
pub(crate) fn expand(path: PathBuf) -> Result<Vec<PathBuf>> {
    Ok(match path.to_str().and_then(shards) {
        Some(shards) if !files::exists(&path)? => shards,
        _ => vec![path],
    })
}

fn shards(pattern: &str) -> Option<Vec<PathBuf>> {
    // NeMo writes braces as `_OP_` and `_CL_`, so that shells and job schedulers do not expand
    // them.
    let pattern = pattern.replace("_OP_", "{").replace("_CL_", "}");
    let (before, rest) = pattern.rsplit_once('{')?;
    let (range, after) = rest.split_once('}')?;
    let (first, last) = range.split_once("..")?;
    let width = Some(first.len()).filter(|&width| width <= 20)?;
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let name = |shard| format!("{before}{shard:0width$}{after}").into();
    (last.checked_sub(first)? < MAX_SHARDS).then(|| (first..=last).map(name).collect())
}

/// Where rows come from.
#[derive(Clone, Debug)]
pub enum Input {
    /// A manifest, a corpus folder or an archive.
    Path(Source),
    /// A table in memory, read like a Parquet file with a path column.
    Table {
        /// The name used in messages and in the column `source`.
        name: String,
        /// Its rows.
        rows: RecordBatch,
    },
    /// Another dataset's clips, whose tensors and references pass through untouched.
    Clips {
        /// The name used in messages and in the column `source`.
        name: String,
        /// The split for rows that have none of their own.
        split: Option<String>,
        /// Its rows, with a column `id`.
        rows: Spool,
    },
}
