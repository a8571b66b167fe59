//! What can go wrong with a query.

use std::path::PathBuf;

use arrow::error::ArrowError;
use datafusion::common::utils::quote_identifier;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use itertools::Itertools;
use wavefeed_feed::FeedError;
use wavefeed_files::Outage;
use wavefeed_manifest::ManifestError;
use wavefeed_store::StoreError;

use crate::message::suggestion;

pub(crate) type Result<T, E = SqlError> = std::result::Result<T, E>;

/// A query could not be planned or run.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum SqlError {
    /// The query is wrong, or asks what cannot be done. The text says what to write instead.
    #[error("{0}")]
    Query(String),
    /// A function or DataFusion failed.
    #[error(transparent)]
    Engine(#[from] wavefeed_udfs::Error),
    /// DataFusion panicked.
    #[error("the SQL engine failed on this query; write it another way")]
    Crashed,
    #[error("the recipe {name}: {problem}")]
    Recipe { name: String, problem: String },
    #[error("the mix {}: {problem}", path.display())]
    Mix { path: PathBuf, problem: String },
    #[error("the recorded source {} is gone; name the sources again, before the dataset", .0.display())]
    SourceGone(PathBuf),
    #[error(
        "the dataset was built from a table in memory, which it cannot read again; pass the table once more"
    )]
    SourceInMemory,
    #[error(
        "the table {table} is version {version} of {}, which is gone; `wavefeed build` makes a new version with the newest, and --table {table}=SOURCE gives another. A tag keeps a version from gc",
        dataset.display()
    )]
    TableVersionGone { table: String, dataset: PathBuf, version: u64 },

    #[error("version {version} of {} has other rows than it had; the dataset has been replaced", dataset.display())]
    Replaced { dataset: PathBuf, version: u64 },
    #[error("row {id}: {cause}")]
    Row { id: String, cause: wavefeed_tensor::Fault },
    /// A stored value could not be read.
    #[error(transparent)]
    LoadedTensor(#[from] wavefeed_tensor::Fault),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Feed(#[from] FeedError),
}

impl From<Outage> for SqlError {
    fn from(outage: Outage) -> Self {
        Self::Store(outage.into())
    }
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> Self {
        if let DataFusionError::SchemaError(problem, _) = error.find_root()
            && let SchemaError::FieldNotFound { field, valid_fields } = problem.as_ref()
        {
            return Self::Query(no_such_column(field, valid_fields));
        }
        match error.find_root() {
            DataFusionError::ExecutionJoin(_) => Self::Crashed,
            _ => Self::Engine(error.into()),
        }
    }
}

/// Lets our errors pass through DataFusion's tree traversals.
impl From<SqlError> for DataFusionError {
    fn from(error: SqlError) -> Self {
        match error {
            SqlError::Engine(error) => error.into(),
            other => Self::Plan(other.to_string()),
        }
    }
}

/// DataFusion's suggestion compares a bare name with qualified ones, so it seldom finds a match.
fn no_such_column(given: &Column, known: &[Column]) -> String {
    let is_elsewhere = known.iter().any(|column| column.name == given.name);
    let written = |column: &Column| match is_elsewhere {
        true => column.quoted_flat_name(),
        false => quote_identifier(&column.name).into_owned(),
    };
    let names: Vec<_> = known.iter().map(written).unique().collect();
    let guess = suggestion(&written(given), names.iter().map(String::as_str));
    let listed = if names.is_empty() { "none".into() } else { names.join(", ") };
    format!("there is no column `{}`; {guess}the columns here are {listed}", given.flat_name())
}

impl From<ArrowError> for SqlError {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(SqlError::Query(message.into()))
}
