//! Reads manifests, corpus folders and archives as one Arrow table.
//!
//! `readers` tells a source's format and makes a `Table` of it, through the parsers in `syntax`.
//! The steps in `table` then join those and add the columns that every manifest has.

mod error;
mod format;
mod paths;
mod readers;
mod source;
mod splits;
mod strings;
mod syntax;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use wavefeed_files as files;

pub use error::ManifestError;
use error::Result;
pub use format::{Format, UnknownFormat};
pub use source::Source;
use splits::SourceTables;
pub use strings::may_repeat;
use table::Table;

/// How sources are read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadOptions {
    /// The folder that relative audio paths start from.
    pub root: Option<PathBuf>,
    /// The format of every source; told from each one's content if none.
    pub format: Option<Format>,
    /// Stands for the process's working directory, so that a later run resolves paths alike.
    pub working_directory: Option<PathBuf>,
    /// What the column `source` calls a source, by its path, where that is not the path itself.
    #[serde(skip)]
    pub names: BTreeMap<String, String>,
}

/// Where rows come from.
#[derive(Clone, Debug)]
pub enum Input {
    /// A manifest, a corpus folder or an archive.
    Path(Source),
    /// A table in memory, read like a Parquet file with a path column.
    Table {
        /// What messages and the column `source` call it.
        name: String,
        /// Its rows.
        rows: RecordBatch,
    },
    /// Another dataset's clips, whose tensors and references pass through untouched.
    Clips {
        /// What messages and the column `source` call it.
        name: String,
        /// The split of rows that name none.
        split: Option<String>,
        /// Its rows, with a column `id`.
        rows: RecordBatch,
    },
}

/// The rows of one or more sources.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// One row for each clip.
    pub rows: RecordBatch,
    /// For each source, the absolute folder that its relative paths start from.
    pub bases: Vec<PathBuf>,
    /// What the user should hear of, though it stops nothing.
    pub warnings: Vec<String>,
}

/// Reads the table `manifest`: the rows of all sources in order, their columns matched by name.
pub fn read(inputs: Vec<Input>, options: &ReadOptions) -> Result<Manifest> {
    read_for(Purpose::Manifest, inputs, options)
}

/// Reads a table to join or to pick from, which needs neither audio nor unique ids.
///
/// [`ReadOptions::format`] describes the manifest's sources, so it does not apply here.
pub fn read_table(input: Input, options: &ReadOptions) -> Result<Manifest> {
    read_for(
        Purpose::Join,
        vec![input],
        &ReadOptions { format: None, names: BTreeMap::new(), ..options.clone() },
    )
}

fn read_for(purpose: Purpose, inputs: Vec<Input>, options: &ReadOptions) -> Result<Manifest> {
    let outages = files::Outages::from_now();
    let manifest =
        Reading::new(options, purpose).and_then(|reading| reading.read(inputs, &options.names));
    // To a reader that looks for optional files, a store that is away seems to have none.
    outages.check()?;
    manifest
}

fn check_url(path: &Path) -> Result<()> {
    files::check_url(path).map_err(|cause| ManifestError::invalid("a source", cause))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Purpose {
    Manifest,
    Join,
}

/// What the readers of one call share.
struct Reading {
    purpose: Purpose,
    format: Option<Format>,
    root: Option<PathBuf>,
    working_directory: PathBuf,
    /// Lhotse recordings that were given beside their supervisions.
    recordings: Vec<PathBuf>,
    /// The first row of the source in hand that `_skipme` left out, and the number of such rows.
    skipped: Option<(String, usize)>,
    warnings: Vec<String>,
}

impl Reading {
    fn new(options: &ReadOptions, purpose: Purpose) -> Result<Self> {
        let here = options.working_directory.clone().unwrap_or_else(|| ".".into());
        let working_directory = files::absolute(&here);
        options.root.iter().try_for_each(|root| check_url(root))?;
        let root = options.root.as_ref().map(|root| files::within(&working_directory, root));
        if let Some(root) = root.as_ref().filter(|root| !files::is_folder(root)) {
            let problem =
                "this is not a folder; give --root the folder that audio paths start from";
            return Err(ManifestError::invalid(root.display(), problem));
        }
        Ok(Self {
            purpose,
            format: options.format,
            root,
            working_directory,
            recordings: Vec::new(),
            skipped: None,
            warnings: Vec::new(),
        })
    }

    fn read(
        mut self,
        mut inputs: Vec<Input>,
        names: &BTreeMap<String, String>,
    ) -> Result<Manifest> {
        self.recordings = readers::lhotse::take_recordings(&mut inputs, &self.working_directory);
        let (mut sources, mut tables, mut bases) = (Vec::new(), Vec::new(), Vec::new());
        for input in inputs {
            let (name, given, mut parts) = self.read_input(input)?;
            parts.iter_mut().try_for_each(|part| table::leave_out_skipped(part, &mut self))?;
            let skipped = self.skipped.take();
            if self.purpose == Purpose::Manifest && parts.iter().all(|part| part.rows == 0) {
                let problem = skipped.map_or("it lists no clips", |_| "every row has `_skipme`");
                return Err(ManifestError::invalid(name, problem));
            }
            if let Some((place, rows)) = skipped {
                self.warn(place, format_args!("rows with `_skipme` are left out (rows: {rows})"));
            }
            bases.extend(parts.first().map(|part| part.base.clone()));
            if self.purpose == Purpose::Join && !parts.iter().any(Table::has_audio) {
                tables.append(&mut parts);
                continue;
            }
            let name = names.get(&name).cloned().unwrap_or(name);
            parts.iter_mut().try_for_each(|part| table::complete(part, &name))?;
            sources.push(SourceTables { name, given, tables: parts });
        }
        let names_training = splits::assign(&mut sources, &mut self.warnings)?;
        for mut source in sources {
            if names_training && self.purpose == Purpose::Manifest {
                splits::mark_unassigned(&mut source, &mut self.warnings)?;
            }
            tables.append(&mut source.tables);
        }
        let rows = table::combine(tables, self.purpose, &mut self.warnings)?;
        Ok(Manifest { rows, bases, warnings: self.warnings })
    }

    /// An input's name, the split it was given, and its tables.
    fn read_input(&mut self, input: Input) -> Result<(String, Option<String>, Vec<Table>)> {
        match input {
            Input::Path(Source { path, split }) => {
                check_url(&path)?;
                let mut parts = Vec::new();
                for shard in source::expand(files::within(&self.working_directory, &path)) {
                    parts.append(&mut readers::read(&shard, self)?);
                }
                Ok((path.display().to_string(), split, parts))
            }
            Input::Table { name, rows } => {
                let table = readers::memory::from_memory(&name, &rows, self)?;
                Ok((name, None, vec![table]))
            }
            Input::Clips { name, split, rows } => {
                let table = readers::memory::from_clips(&name, &rows, self)?;
                Ok((name, split, vec![table]))
            }
        }
    }

    fn warn(&mut self, place: impl std::fmt::Display, warning: impl std::fmt::Display) {
        self.warnings.push(format!("{place}: {warning}"));
    }
}
