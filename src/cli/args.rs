//! Arguments that several subcommands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use wavefeed_manifest::{ColumnRole, Input, ManifestFormat, ReadOptions, Source};
use wavefeed_sql::{Dataset, Mix, Session, Sources};
use wavefeed_udfs::Functions;

use super::warn;

#[derive(Debug, clap::Args)]
pub(super) struct ExtraTables {
    /// Add a table to join or pick from; may be repeated
    #[arg(long = "table", value_name = "NAME=SOURCE", value_parser = named_table)]
    tables: Vec<(String, PathBuf)>,
}

impl ExtraTables {
    pub(super) fn inputs(self) -> Vec<(String, Input)> {
        self.tables
            .into_iter()
            .map(|(name, path)| (name, Input::Path(Source { path, split: None })))
            .collect()
    }

    /// Opens a dataset, and adds these tables to its own.
    pub(super) fn open(self, dataset: &Path, at: Option<&str>) -> Result<Dataset> {
        Ok(self
            .inputs()
            .into_iter()
            .fold(Dataset::open(dataset, at)?, |data, (name, input)| data.with_table(name, input)))
    }

    /// A session over a dataset or a mix, with these tables.
    pub(super) fn session(
        self,
        path: &Path,
        at: Option<&str>,
        functions: Functions,
    ) -> Result<Session> {
        if !Mix::is_at(path) {
            return Ok(self.open(path, at)?.with_functions(functions).session()?);
        }
        if at.is_some() {
            bail!(
                "a mix has no versions; give `at` for each of its datasets in {}",
                path.display()
            );
        }
        let with_table = |mix: Mix, (name, input)| mix.with_table(name, input);
        let mix = self.inputs().into_iter().fold(Mix::open(path)?, with_table);
        Ok(mix.with_functions(functions).session()?)
    }
}

fn named_table(text: &str) -> Result<(String, PathBuf), &'static str> {
    let named = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    named
        .map(|(name, path)| (name.to_owned(), path.into()))
        .ok_or("write NAME=SOURCE, such as noise=musan/")
}

#[derive(Debug, clap::Args)]
pub(super) struct SourceOptions {
    /// The folder that relative audio paths start from [default: the manifest's, or else the working directory]
    #[arg(long, value_name = "DIR")]
    pub(super) root: Option<PathBuf>,
    /// The format of the sources, if it cannot be detected from their content
    #[arg(long, value_name = "FORMAT")]
    pub(super) manifest_format: Option<ManifestFormat>,
    /// Say which column is the path, start, end, duration, text, speaker, language, label, split or
    /// id, or has the role none. A time may have a unit, as in start=begin:ms; may be repeated
    #[arg(long = "column", value_name = "ROLE=NAME[:UNIT]")]
    pub(super) columns: Vec<ColumnRole>,
    #[command(flatten)]
    pub(super) tables: ExtraTables,
}

/// A dataset, whose table is `clips`, or a bare source, whose table is `manifest`.
#[derive(Debug, clap::Args)]
pub(super) struct Target {
    /// A dataset, the TOML file of a mix, or a manifest, folder or archive
    #[arg(value_name = "DATASET|SOURCE", value_hint = clap::ValueHint::AnyPath)]
    target: OsString,
    /// The version or tag of the dataset [default: the newest]
    #[arg(long, value_name = "VERSION|TAG")]
    at: Option<String>,
    #[command(flatten)]
    options: SourceOptions,
}

impl Target {
    /// The last component of the target's path.
    pub(super) fn name(&self) -> String {
        let path = std::path::absolute(&self.target).unwrap_or_default();
        path.file_name().unwrap_or(&self.target).to_string_lossy().into_owned()
    }

    pub(super) fn session(self) -> Result<Session> {
        self.session_with(Functions::default())
    }

    pub(super) fn session_with(self, functions: Functions) -> Result<Session> {
        let (path, SourceOptions { root, manifest_format, columns, tables }) =
            (Path::new(&self.target), self.options);
        let mut session = if Mix::is_at(path) || Dataset::is_at(path)? || self.at.is_some() {
            if root.is_some() || manifest_format.is_some() || !columns.is_empty() {
                bail!(
                    "--root, --manifest-format and --column are for sources, and {} is read as a dataset",
                    path.display()
                );
            }
            tables.session(path, self.at.as_deref(), functions)?
        } else {
            let options =
                ReadOptions { root, format: manifest_format, columns, ..ReadOptions::default() };
            Session::over_sources(Sources {
                inputs: vec![Input::Path(Source::parse(&self.target))],
                tables: tables.inputs(),
                options,
                functions,
                ..Sources::default()
            })?
        };
        session.take_warnings().into_iter().for_each(warn);
        Ok(session)
    }
}

/// Parses a path that must be local. A URL would otherwise become a folder named `s3:`.
pub(super) fn local_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.to_string_lossy().contains("://") {
        true => Err("the output must be on a local disk; copy it to a bucket afterwards"),
        false => Ok(path),
    })
}
