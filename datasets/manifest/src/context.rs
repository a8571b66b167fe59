//! Read options, and the state shared by the readers during one call.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use wavefeed_files as files;

use crate::ManifestFormat;
use crate::columns::{ColumnRole, Role};
use crate::detected::Detected;
use crate::error::{ManifestError, Result};

/// How sources are read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadOptions {
    /// The folder that relative audio paths start from.
    pub root: Option<PathBuf>,
    /// The format of every source. If `None`, each source's format is detected.
    pub format: Option<ManifestFormat>,
    /// Roles for the sources' columns. Other roles are detected from the columns' names.
    pub columns: Vec<ColumnRole>,
    /// Overrides the process's working directory, so that a later run resolves the same paths.
    pub working_directory: Option<PathBuf>,
    /// Maps a source's path to its name in the column `source`. The default is the path itself.
    pub names: BTreeMap<String, String>,
}

pub(crate) fn check_url(path: &Path) -> Result<()> {
    files::check_url(path).map_err(|cause| ManifestError::invalid("a source", cause))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Manifest,
    Join,
}

/// The state shared by the readers during one call.
pub(crate) struct ReadContext {
    pub(crate) purpose: Purpose,
    pub(crate) format: Option<ManifestFormat>,
    pub(crate) columns: Vec<ColumnRole>,
    /// The entries of `columns` that no source so far has a column for.
    pub(crate) unmatched: Vec<ColumnRole>,
    /// What has been detected about the current source.
    pub(crate) detected: Detected,
    pub(crate) root: Option<PathBuf>,
    pub(crate) working_directory: PathBuf,
    /// Lhotse recording manifests that were given as sources together with supervisions.
    pub(crate) recordings: Vec<PathBuf>,
    /// The location of the current source's first `_skipme` row, and the number of such rows.
    pub(crate) skipped: Option<(String, usize)>,
    pub(crate) warnings: Vec<String>,
}

impl ReadContext {
    pub(crate) fn new(options: &ReadOptions, purpose: Purpose) -> Result<Self> {
        let here = options.working_directory.clone().unwrap_or_else(|| ".".into());
        let working_directory = files::absolute(&here);
        options.root.iter().try_for_each(|root| check_url(root))?;
        let root = options.root.as_ref().map(|root| files::within(&working_directory, root));
        if let Some(root) = &root
            && !files::is_folder(root)?
        {
            let problem =
                "this is not a folder; give --root the folder that audio paths start from";
            return Err(ManifestError::invalid(root.display(), problem));
        }
        let columns = options.columns.iter().cloned().sorted().dedup().collect_vec();
        let mut pairs = columns.iter().tuple_windows();
        if let Some((a, b)) = pairs.find(|(a, b)| a.role == b.role && a.role != Role::None) {
            let problem = format!("{a} and {b} give one role to two columns; keep one");
            return Err(ManifestError::invalid("--column", problem));
        }
        Ok(Self {
            unmatched: columns.clone(),
            columns,
            detected: Detected::default(),
            purpose,
            format: options.format,
            root,
            working_directory,
            recordings: Vec::new(),
            skipped: None,
            warnings: Vec::new(),
        })
    }

    /// Whether the user names columns by their position, as `column_2`, for a table with no header.
    pub(crate) fn has_numbered_columns(&self) -> bool {
        self.columns.iter().any(|given| {
            given.column.strip_prefix("column_").is_some_and(|number| number.parse::<u32>().is_ok())
        })
    }

    pub(crate) fn warn(
        &mut self,
        location: impl std::fmt::Display,
        warning: impl std::fmt::Display,
    ) {
        self.warnings.push(format!("{location}: {warning}"));
    }
}
