//! A version's record, which is stored in the schema metadata of its Lance table.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Sections;
use crate::error::{Result, StoreError};
use crate::layout::FORMAT;
use crate::table::LanceTable;

const FORMAT_KEY: &str = "wavefeed.format";
const RECORD_KEY: &str = "wavefeed.record";

/// A source as a version records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedSource {
    /// The name of a `--table`, or the split that a source was given.
    pub name: Option<String>,
    /// The source's path; `None` for a table in memory.
    pub path: Option<PathBuf>,
    /// The path relative to the dataset's folder, used if both have moved together.
    pub relative_path: Option<PathBuf>,
    /// The path as the user typed it. This stays the rows' `source` even if the source moves.
    pub written: Option<String>,
    /// For a `--table`, the folder that its relative paths started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<PathBuf>,
    /// For a `--table` that is another dataset, the version that was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<VersionId>,
}

/// How a version's sources were read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedOptions {
    /// The folder given with `--root`.
    pub root: Option<PathBuf>,
    /// The name given with `--manifest-format`.
    pub format: Option<String>,
    /// The roles given with `--column`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The working directory of the build that named the sources.
    pub working_directory: Option<PathBuf>,
}

/// Identifies a version permanently. A number alone does not, since a dataset may be deleted and
/// built again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VersionId {
    /// Its number.
    pub number: u64,
    /// Its [`Record::digest`].
    pub digest: String,
}

/// A column that was added to those of the recipe.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AddedColumn {
    /// Its name.
    pub name: String,
    /// Its expression over the columns before it, or `None` if its values were given in a table.
    pub sql: Option<String>,
}

/// What a version was built from: enough to build it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The recipe's name or path, if it has one.
    pub recipe: Option<String>,
    /// The recipe's query.
    pub sql: String,
    /// The seed of the recipe's random draws.
    pub seed: u64,
    /// The sources of `manifest`.
    pub sources: Vec<RecordedSource>,
    /// The other tables.
    pub tables: Vec<RecordedSource>,
    /// How the sources were read.
    pub options: RecordedOptions,
    /// The formula of each column that reads payloads.
    pub formulas: BTreeMap<String, String>,
    /// The signature and fingerprint of each user's function that the recipe calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<serde_json::Value>,
    /// A hash of the fields above that does not depend on how they are spelled.
    pub fingerprint: String,
    /// The columns after the recipe's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<AddedColumn>,
}

/// A version's size, and how it differs from the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Rows in `clips`.
    pub rows: u64,
    /// Rows in `rejects`.
    pub rejected: u64,
    /// Seconds of audio.
    pub seconds: f64,
    /// Bytes of payloads.
    pub bytes: u64,
    /// Rows whose id the version before did not have.
    pub rows_added: u64,
    /// Rows of the version before that are gone.
    pub rows_removed: u64,
    /// Seconds in the added rows.
    pub seconds_added: f64,
    /// Seconds in the removed rows.
    pub seconds_removed: f64,
}

/// A version's metadata.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What committed it: `build`, `restore of N` or `gc`.
    pub action: String,
    /// What it was built from.
    pub origin: Origin,
    /// Its size.
    pub summary: Summary,
    /// A hash of the version's contents. A commit is skipped if the newest version has this digest.
    pub digest: String,
    /// The name of its file of rejects, if it has any.
    pub(crate) rejects: Option<String>,
    /// The name of each attachment's file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) attachments: BTreeMap<String, String>,
    /// The versions with the same rows that repacking has replaced with this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) replaces: Vec<VersionId>,
    /// Where a repack has put the packs of the version that was built.
    #[serde(default, skip_serializing_if = "Sections::is_empty")]
    pub sections: Sections,
    /// The number that it was committed under.
    #[serde(default)]
    pub(crate) version: Option<u64>,
}

impl Record {
    pub(crate) fn of(table: &LanceTable, path: &Path) -> Result<Self> {
        let foreign = || table.unreadable("another program committed it".into());
        let entry = |key: &str| table.metadata().get(key).ok_or_else(foreign);
        let found = entry(FORMAT_KEY)?;
        if !found.parse::<u32>().is_ok_and(|format| format <= FORMAT) {
            return Err(StoreError::NewerFormat { path: path.to_owned(), found: found.clone() });
        }
        let record: Self = serde_json::from_str(entry(RECORD_KEY)?)
            .map_err(|_| table.unreadable("its record is damaged".into()))?;
        // Other Lance writers copy the record into the versions that they commit, where it is
        // stale.
        let is_ours = match record.version {
            Some(version) => version == table.version(),
            None => table.is_overwrite_with(record.summary.rows)?,
        };
        if is_ours { Ok(record) } else { Err(foreign()) }
    }

    pub(crate) fn to_metadata(&self) -> serde_json::Result<HashMap<String, String>> {
        Ok(HashMap::from([
            (FORMAT_KEY.into(), FORMAT.to_string()),
            (RECORD_KEY.into(), serde_json::to_string(self)?),
        ]))
    }
}
