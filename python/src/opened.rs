//! What `wavefeed.open` opens: a version of a dataset, a mix, or a source that has been read.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use wavefeed::{
    Dataset, Functions, Input, Mix, ReadOptions, Session, Source, Sources, SqlError, StoreError,
    VersionId,
};

use crate::build::parse;
use crate::errors::{DatasetError, SourceError, from_sql, raise};
use crate::mix::{self, Described};
use crate::options::to_json;

/// The attributes of `_address.Address` that say what to open.
#[derive(FromPyObject)]
pub(crate) struct Address {
    path: PathBuf,
    at: Option<String>,
    /// The [`Opened::identity`] that it had when it was first opened.
    identity: Option<String>,
    root: Option<PathBuf>,
    manifest_format: Option<String>,
    columns: Vec<String>,
    working_directory: PathBuf,
    /// For `wavefeed.mix`, the JSON of a [`Described`]. The path then only names it.
    mix: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Opened {
    Version(Dataset),
    Mix(Mix),
    /// A session that runs no query itself, and its rows' digest.
    Source(Arc<Session>, String),
}

impl Opened {
    /// Also returns the warnings from reading a source.
    pub(crate) fn new(
        address: Address,
        tables: Vec<(String, Input)>,
        functions: Functions,
    ) -> PyResult<(Self, Vec<String>)> {
        let Address { path, at, identity, root, manifest_format, columns, working_directory, mix } =
            address;
        let version = identity.as_ref().and_then(|id| serde_json::from_str::<VersionId>(id).ok());
        let is_mix = mix.is_some() || Mix::is_at(&path);
        if is_mix || version.is_some() || at.is_some() || Dataset::is_at(&path).map_err(from_sql)? {
            if root.is_some() || manifest_format.is_some() || !columns.is_empty() {
                return Err(PyTypeError::new_err(format!(
                    "root, manifest_format and columns are for sources, and {} is read as a dataset",
                    path.display()
                )));
            }
            if is_mix {
                let bare = match identity.or(mix) {
                    _ if at.is_some() => return Err(PyTypeError::new_err(mix::NO_VERSIONS)),
                    Some(json) => Described::open(&json)?,
                    None => Mix::open(&path).map_err(from_sql)?,
                };
                let mix = tables.into_iter().fold(bare, |mix, (name, it)| mix.with_table(name, it));
                return Ok((Self::Mix(mix.with_functions(functions)), Vec::new()));
            }
            let bare = match version {
                Some(version) => Dataset::reopen(path, &version),
                None => Dataset::open(path, at.as_deref()),
            };
            let with_table = |dataset: Dataset, (name, input)| dataset.with_table(name, input);
            let dataset = tables.into_iter().fold(bare.map_err(from_sql)?, with_table);
            return Ok((Self::Version(dataset.with_functions(functions)), Vec::new()));
        }

        // A program may catch the error of a missing dataset, and then build it.
        if !path.to_string_lossy().contains(['{', '*'])
            && identity.is_none()
            && let Err(error @ SqlError::Store(StoreError::NotFound(_))) =
                Dataset::open(&path, None)
        {
            return Err(from_sql(error));
        }
        let columns = columns.iter().map(|column| column.parse().map_err(raise::<PyValueError>));
        let options = ReadOptions {
            root,
            format: parse("manifest_format", manifest_format.as_deref())?,
            columns: columns.collect::<PyResult<_>>()?,
            working_directory: Some(working_directory),
            ..ReadOptions::default()
        };
        let inputs = vec![Input::Path(Source { path: path.clone(), split: None })];
        let sources = Sources { inputs, tables, options, functions, ..Sources::default() };
        let mut session = Session::over_sources(sources).map_err(from_sql)?;
        let (digest, warnings) =
            (session.manifest_digest().map_err(from_sql)?, session.take_warnings());
        if identity.is_some_and(|earlier| earlier != digest) {
            return Err(SourceError::new_err(format!(
                "{} has changed since it was opened; open it again, or build a dataset, whose versions do not change",
                path.display()
            )));
        }
        Ok((Self::Source(Arc::new(session), digest), warnings))
    }

    /// Text that is the same only for the same rows.
    pub(crate) fn identity(&self) -> PyResult<String> {
        match self {
            Self::Version(dataset) => to_json(&dataset.id()),
            Self::Mix(mix) => to_json(&Described::of(mix)),
            Self::Source(_, digest) => Ok(digest.clone()),
        }
    }

    pub(crate) fn session(&self) -> PyResult<Session> {
        match self {
            Self::Version(dataset) => dataset.session(),
            Self::Mix(mix) => mix.session(),
            Self::Source(session, _) => session.over_same_sources(),
        }
        .map_err(from_sql)
    }

    pub(crate) fn rows(&self) -> u64 {
        match self {
            Self::Version(dataset) => dataset.rows(),
            Self::Mix(mix) => mix.datasets().iter().map(|(_, dataset)| dataset.rows()).sum(),
            Self::Source(session, _) => session.rows() as u64,
        }
    }

    pub(crate) fn schema(&self) -> PyResult<SchemaRef> {
        match self {
            Self::Version(dataset) => Ok(dataset.schema()),
            Self::Mix(_) => self.session()?.main_schema().map_err(from_sql),
            Self::Source(session, _) => session.main_schema().map_err(from_sql),
        }
    }

    /// The dataset, for what cannot be done with a source.
    pub(crate) fn stored(&self) -> PyResult<Dataset> {
        match self {
            Self::Version(dataset) => Ok(dataset.clone()),
            Self::Mix(_) => Err(DatasetError::new_err(mix::NO_VERSIONS)),
            Self::Source(..) => Err(DatasetError::new_err(
                "this is a source, which has no versions; make a dataset of it with wavefeed.build",
            )),
        }
    }
}
