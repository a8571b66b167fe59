//! What to build.

use std::path::PathBuf;
use std::str::FromStr;

use arrow::array::RecordBatch;
use wavefeed_manifest::{ColumnRole, Input, ManifestFormat};
use wavefeed_sql::Recipe;
use wavefeed_udfs::Functions;

use crate::MaxRejects;
use crate::error::{BuildError, Result};

/// What to build. Sources, tables, recipe and seed that are left out are those of the dataset's
/// newest version.
#[derive(Clone, Debug, Default)]
pub struct BuildRequest {
    /// The dataset's folder.
    pub dataset: PathBuf,
    /// The sources that form the table `manifest`.
    pub sources: Vec<Input>,
    /// Other tables, by name.
    pub tables: Vec<(String, Input)>,
    /// The query that makes `clips`.
    pub recipe: Option<Recipe>,
    /// Columns to add after the recipe's, each as `EXPRESSION AS NAME` over the columns of `clips`.
    /// Later builds keep them. One that has the name of an added column replaces it.
    pub add: Vec<String>,
    /// A table of further columns to add, which is joined on its column `id`.
    pub add_columns: Option<RecordBatch>,
    /// Added columns to remove.
    pub drop: Vec<String>,
    /// The user's own functions. One that the newest version has recorded is needed only if one of
    /// its cells is missing.
    pub functions: Functions,
    /// Seeds the recipe's draws; 0 for a new dataset.
    pub seed: Option<u64>,
    /// The folder that relative audio paths start from.
    pub root: Option<PathBuf>,
    /// The format of the sources, for when it cannot be detected.
    pub manifest_format: Option<ManifestFormat>,
    /// Roles for the sources' columns, for when their names do not show them.
    pub columns: Vec<ColumnRole>,
    /// Threads that compute; by default one for each core.
    pub threads: Option<usize>,
    /// How many rows may fail.
    pub max_rejects: MaxRejects,
    /// Lets the dataset lose over half its rows.
    pub allow_shrink: bool,
    /// Lets audio that has moved to another path change its split.
    pub allow_resplit: bool,
    /// The URL of a scheduler, whose workers then do the computing.
    pub cluster: Option<String>,
    /// Computes one slice of the rows and commits nothing. A later build without it commits all.
    pub shard: Option<ArraySlice>,
}

/// One of `N` equal slices of a build's rows, as for a job array. It parses from `K/N`, `K` from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArraySlice {
    pub(crate) index: usize,
    pub(crate) count: usize,
}

impl FromStr for ArraySlice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(k, n)| k.trim().parse().ok().zip(n.trim().parse().ok()));
        let slice = numbers
            .filter(|(index, count)| index < count)
            .map(|(index, count)| Self { index, count });
        slice.ok_or("give K/N with K from 0 to N - 1, such as 0/8")
    }
}

impl BuildRequest {
    /// Refuses a request that contradicts itself.
    pub fn check(&self) -> Result<()> {
        if self.cluster.is_some() && self.shard.is_some() {
            return Err(BuildError::Request("give a cluster or a shard, not both".into()));
        }
        self.threads.map_or(Ok(()), check_threads)
    }

    /// Whether it adds or drops columns, and gives nothing that would change the rows.
    pub(crate) fn only_changes_columns(&self) -> bool {
        let changes_columns =
            !self.add.is_empty() || !self.drop.is_empty() || self.add_columns.is_some();
        changes_columns
            && (self.sources.is_empty() && self.tables.is_empty() && self.columns.is_empty())
            && (self.recipe.is_none() && self.seed.is_none())
            && (self.root.is_none() && self.manifest_format.is_none())
    }
}

/// Refuses a count of threads that would only exhaust the machine.
pub fn check_threads(threads: usize) -> Result<()> {
    match threads {
        0..=1024 => Ok(()),
        _ => Err(BuildError::Request(format!("{threads} threads are too many; the limit is 1024"))),
    }
}
