//! Reads manifests, corpus folders and archives as one Arrow table.
//!
//! `readers` detects a source's format and reads it into a `Table`, using the parsers in `syntax`.
//! `table` then concatenates those tables and adds the standard columns. A table's columns are
//! `parted`, so that only a few parts of it are in memory at once.

mod columns;
mod context;
mod detected;
mod error;
mod format;
mod parted;
mod paths;
mod readers;
mod source;
mod splits;
mod strings;
mod syntax;
mod table;

use std::collections::BTreeMap;
use std::path::PathBuf;

use wavefeed_files as files;
use wavefeed_spool::Spool;

use context::{Purpose, ReadContext, check_url};
use error::Result;
use splits::SourceTables;
use table::Table;

pub use columns::{ColumnRole, InvalidColumnRole};
pub use context::ReadOptions;
pub use error::ManifestError;
pub use format::{ManifestFormat, UnknownFormat};
pub use readers::export::{ExportIndex, ExportedFile};
pub use readers::memory::canonical_type;
pub use source::{Input, Source};
pub use table::roles::locates_audio;

/// The rows of one or more sources.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// One row for each clip.
    pub rows: Spool,
    /// For each source, the absolute folder that its relative paths start from.
    pub bases: Vec<PathBuf>,
    /// Warnings to show the user.
    pub warnings: Vec<String>,
    /// A line or two for each source that say how it was read.
    pub detected: Vec<String>,
}

/// Reads the table `manifest`: the rows of all sources in order, their columns matched by name.
pub fn read(inputs: Vec<Input>, options: &ReadOptions) -> Result<Manifest> {
    read_for(Purpose::Manifest, inputs, options)
}

/// Reads a table to join or to pick from, which needs no audio and keeps repeated ids.
///
/// [`ReadOptions::format`] and [`ReadOptions::columns`] describe the manifest's sources, so they do
/// not apply here.
pub fn read_table(input: Input, options: &ReadOptions) -> Result<Manifest> {
    read_for(
        Purpose::Join,
        vec![input],
        &ReadOptions {
            format: None,
            columns: Vec::new(),
            names: BTreeMap::new(),
            ..options.clone()
        },
    )
}

fn read_for(purpose: Purpose, inputs: Vec<Input>, options: &ReadOptions) -> Result<Manifest> {
    ReadContext::new(options, purpose)?.read(inputs, &options.names)
}

impl ReadContext {
    fn read(
        mut self,
        mut inputs: Vec<Input>,
        names: &BTreeMap<String, String>,
    ) -> Result<Manifest> {
        self.recordings = readers::lhotse::take_recordings(&mut inputs, &self.working_directory)?;
        let (mut sources, mut tables, mut bases) = (Vec::new(), Vec::new(), Vec::new());
        let mut findings = Vec::new();
        for input in inputs {
            let (name, given, mut parts) = self.read_input(input)?;
            parts.iter_mut().try_for_each(|part| table::leave_out_skipped(part, &mut self))?;
            parts.iter_mut().try_for_each(|part| table::given::assign_values(part, &mut self))?;
            let skipped = self.skipped.take();
            if self.purpose == Purpose::Manifest && parts.iter().all(|part| part.rows() == 0) {
                let problem = skipped.map_or("it lists no clips", |_| "every row has `_skipme`");
                return Err(ManifestError::invalid(name, problem));
            }
            if let Some((location, rows)) = skipped {
                self.warn(
                    location,
                    format_args!("rows with `_skipme` are left out (rows: {rows})"),
                );
            }
            bases.extend(parts.first().map(|part| part.base.clone()));
            if self.purpose == Purpose::Join && !parts.iter().any(Table::has_audio) {
                tables.append(&mut parts);
                continue;
            }
            let name = names.get(&name).cloned().unwrap_or(name);
            parts.iter_mut().try_for_each(|part| table::complete(part, &name))?;
            self.detected.note_splits(&parts);
            findings.push(std::mem::take(&mut self.detected));
            sources.push(SourceTables { name, given, tables: parts });
        }
        if let Some(first) = sources.iter().flat_map(|source| &source.tables).next() {
            table::given::check_matched(first, &self)?;
        }
        let infers_training = splits::assign(&mut sources, &mut self.warnings)?;
        let mut detected = Vec::new();
        for (mut source, found) in sources.into_iter().zip(findings) {
            detected.extend(found.lines(&source)?);
            if infers_training && self.purpose == Purpose::Manifest {
                splits::mark_unassigned(&mut source, &mut self.warnings)?;
            }
            tables.append(&mut source.tables);
        }
        let rows = table::combine(tables, self.purpose, &mut self.warnings)?;
        Ok(Manifest { rows, bases, warnings: self.warnings, detected })
    }

    /// Returns an input's name, the split that the user gave it, and its tables.
    fn read_input(&mut self, input: Input) -> Result<(String, Option<String>, Vec<Table>)> {
        match input {
            Input::Path(Source { path, split }) => {
                check_url(&path)?;
                let mut parts = Vec::new();
                for shard in source::expand(files::within(&self.working_directory, &path))? {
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
}
