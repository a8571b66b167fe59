//! A mix as JSON, from which any process opens the same versions.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use wavefeed::{Dataset, Mix, Shares, VersionId};

use crate::errors::{from_sql, raise};

pub(crate) const NO_VERSIONS: &str = "this is a mix, and only its datasets have versions";

#[derive(Serialize, Deserialize)]
pub(crate) struct Described {
    /// The name and the path of each, and its version unless that is the newest.
    datasets: Vec<(String, PathBuf, Option<VersionId>)>,
    shares: Shares,
}

impl Described {
    pub(crate) fn of(mix: &Mix) -> Self {
        let pinned =
            |(name, it): &(String, Dataset)| (name.clone(), it.path().into(), Some(it.id()));
        Self { datasets: mix.datasets().iter().map(pinned).collect(), shares: mix.shares().clone() }
    }

    pub(crate) fn open(json: &str) -> PyResult<Mix> {
        let Self { datasets, shares } =
            serde_json::from_str(json).map_err(raise::<PyValueError>)?;
        let open = |(name, path, version): (String, PathBuf, _)| {
            let dataset = match version {
                Some(version) => Dataset::reopen(path, &version),
                None => Dataset::open(path, None),
            };
            Ok((name, dataset.map_err(from_sql)?))
        };
        let datasets = datasets.into_iter().map(open).collect::<PyResult<Vec<_>>>()?;
        Mix::new(datasets, shares).map_err(raise::<PyValueError>)
    }
}
