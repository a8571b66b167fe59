//! Several datasets as one table, with a share of each epoch for each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use wavefeed_feed::{Feed, FeedOptions, MixQuery, ShareOf, Shares};
use wavefeed_files as files;
use wavefeed_manifest::Input;
use wavefeed_udfs::{Function, Functions};

use crate::catalog::Catalog;
use crate::error::{Result, SqlError, refuse};
use crate::recipe::read_text;
use crate::{Dataset, Rows, Session};

/// Versions of several datasets, whose rows form one table `clips`. Its column `dataset` has each
/// row's dataset's name. No payload is copied.
#[derive(Clone, Debug)]
pub struct Mix {
    datasets: Vec<(String, Dataset)>,
    shares: Shares,
    tables: Vec<(String, Input)>,
    functions: Functions,
}

/// A mix as a TOML file describes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MixFile {
    datasets: BTreeMap<String, Entry>,
    temperature: Option<f64>,
    #[serde(default)]
    by: ShareOf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    path: PathBuf,
    /// A version's number, or a tag.
    at: Option<toml::Value>,
    weight: Option<f64>,
}

impl Mix {
    /// Mixes these versions under these names.
    pub fn new(
        datasets: impl IntoIterator<Item = (impl Into<String>, Dataset)>,
        shares: Shares,
    ) -> Result<Self> {
        let mut datasets = Vec::from_iter(datasets.into_iter().map(|(name, it)| (name.into(), it)));
        // The order of the rows then depends on the mix, and not on how it was written down.
        datasets.sort_by(|a, b| a.0.cmp(&b.0));
        let names = Vec::from_iter(datasets.iter().map(|(name, _)| name.as_str()));
        if names.is_empty() {
            return refuse("a mix needs at least one dataset");
        }
        if let Some(name) = names.iter().duplicates().next() {
            return refuse(format!("two datasets of the mix are named {name}"));
        }
        shares.check(&names)?;
        Ok(Self { datasets, shares, tables: Vec::new(), functions: Functions::default() })
    }

    /// Opens the mix that a TOML file describes. Its relative paths start from the file's folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let fail = |problem: String| SqlError::Mix { path: path.into(), problem };
        let text = read_text(path).map_err(|error| fail(error.to_string()))?;
        let MixFile { datasets, temperature, by } =
            toml::from_str(&text).map_err(|error| fail(error.to_string()))?;
        let weights = datasets.iter().filter_map(|(name, it)| Some((name.clone(), it.weight?)));
        let has_weights = datasets.values().any(|it| it.weight.is_some());
        let shares = Shares { weights: has_weights.then(|| weights.collect()), temperature, by };
        let folder = path.parent().unwrap_or(Path::new(""));
        let open = |(name, Entry { path, at, .. })| {
            let at = at.map(|at| at.as_str().map_or_else(|| at.to_string(), str::to_owned));
            Ok((name, Dataset::open(files::within(folder, &path), at.as_deref())?))
        };
        Self::new(datasets.into_iter().map(open).collect::<Result<Vec<(String, _)>>>()?, shares)
    }

    /// Whether a path is to be opened as a mix.
    pub fn is_at(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }

    /// As [`Dataset::with_table`]. The tables of the datasets themselves are not available.
    pub fn with_table(mut self, name: impl Into<String>, source: Input) -> Self {
        self.tables.push((name.into(), source));
        self
    }

    /// As [`Dataset::with_function`].
    pub fn with_function(self, function: impl Function) -> Result<Self> {
        Ok(Self { functions: self.functions.with(function)?, ..self })
    }

    /// As [`Dataset::with_functions`].
    pub fn with_functions(self, functions: Functions) -> Self {
        Self { functions, ..self }
    }

    /// The datasets, in the order of their names.
    pub fn datasets(&self) -> &[(String, Dataset)] {
        &self.datasets
    }

    /// How they share an epoch.
    pub fn shares(&self) -> &Shares {
        &self.shares
    }

    /// A session for several queries over `clips` and the added tables.
    pub fn session(&self) -> Result<Session> {
        let versions = self.datasets.iter().map(|(name, it)| (name.clone(), it.snapshot().clone()));
        let mix =
            MixQuery { datasets: versions.collect(), shares: self.shares.clone(), seconds: None };
        Session::with_tables(Catalog::over_mix(mix, self.functions.clone())?, &self.tables)
    }

    /// Runs a query, in which every row counts once whatever its dataset's share.
    pub fn sql(&self, query: &str) -> Result<Rows> {
        self.session()?.sql(query)
    }

    /// As [`Dataset::feed`]. The shares apply to the rows that the query selects.
    pub fn feed(&self, query: &str, options: &FeedOptions) -> Result<Feed> {
        self.session()?.feed(query, &[], options)
    }
}
