//! A request completed from the dataset's newest version, and the origin that it will record.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use itertools::Itertools;
use wavefeed_files::{absolute, check_url, exists, is_remote, resolved};
use wavefeed_manifest::{Input, ReadOptions};
use wavefeed_sql::{NamedTable, Recipe, Sources, SqlError, recorded_input, recorded_options};
use wavefeed_store::{
    Attachment, Checkpoint, Origin, Progress, RecordedOptions, RecordedSource, Snapshot,
};
use wavefeed_udfs::{FunctionRecord, Functions};
use xxhash_rust::xxh3::xxh3_128;

use crate::context::BuildContext;
use crate::error::{BuildError, Result};

pub(crate) struct ResolvedRequest {
    pub(crate) sources: Sources,
    pub(crate) recipe: Option<String>,
    pub(crate) sql: String,
    pub(crate) seed: u64,
    /// Whether the dataset is new, or the roles given to its sources' columns have changed.
    pub(crate) is_first_reading: bool,
    dataset: PathBuf,
}

impl ResolvedRequest {
    pub(crate) fn new(context: &BuildContext<'_>) -> Result<Self> {
        let (request, latest, progress) =
            (context.request, context.latest.as_ref(), context.progress);
        let recorded = latest.map(|latest| &latest.record().origin);
        let dataset = resolved(&request.dataset);
        // Check the paths first: once made absolute, they no longer look like URLs.
        let mut paths = request
            .tables
            .iter()
            .filter_map(|(_, input)| path_of(input))
            .chain(request.root.as_deref());
        paths.try_for_each(check_url).map_err(|cause| BuildError::Request(cause.to_string()))?;
        let lacking = |what: &str| {
            BuildError::Request(format!(
                "{} has no version to take {what}",
                request.dataset.display()
            ))
        };

        let (inputs, mut options) = match (request.sources.as_slice(), recorded) {
            ([], None) => {
                return Err(lacking(
                    "its sources from; name them first, as in `wavefeed build SOURCE DATASET --recipe NAME`",
                ));
            }
            ([], Some(recorded)) => {
                recorded
                    .sources
                    .iter()
                    .for_each(|source| warn_if_copied(source, &dataset, progress));
                let (mut inputs, mut options) = (Vec::new(), recorded_options(&recorded.options));
                for (position, source) in recorded.sources.iter().enumerate() {
                    let kept = latest.map(|latest| latest.attachment(Attachment::Source(position)));
                    let input = match kept.transpose()?.flatten() {
                        Some(rows) => {
                            Input::Table { name: source.written.clone().unwrap_or_default(), rows }
                        }
                        None => recorded_input(source, source.name.clone(), &dataset)?,
                    };
                    options.names.extend(shown_path(&input).zip(source.written.clone()));
                    inputs.push(input);
                }
                (inputs, options)
            }
            (given, _) => (
                given.to_vec(),
                ReadOptions {
                    working_directory: std::env::current_dir().ok(),
                    ..ReadOptions::default()
                },
            ),
        };
        options.root = request.root.as_deref().map(absolute).or(options.root);
        options.format = request.manifest_format.or(options.format);
        if !request.columns.is_empty() {
            options.columns = request.columns.iter().cloned().sorted().dedup().collect();
        }
        let is_first_reading = recorded
            .is_none_or(|recorded| recorded_options(&recorded.options).columns != options.columns);

        let (recipe, sql) = match (&request.recipe, recorded) {
            (Some(recipe), _) => (
                Some(recipe.name().to_owned()).filter(|name| !name.is_empty()),
                as_begun(recipe.clone(), context)?.build_sql()?.to_owned(),
            ),
            (None, Some(recorded)) => {
                warn_if_edited(recorded, context)?;
                (recorded.recipe.clone(), recorded.sql.clone())
            }
            (None, None) => {
                return Err(lacking(
                    "its recipe from; give --recipe NAME or --sql TEXT (`wavefeed recipes` lists the names)",
                ));
            }
        };

        let mut tables: Vec<_> = request
            .tables
            .iter()
            .map(|(name, input)| (name.to_lowercase(), with_absolute_path(input)))
            .collect();
        let mut kept = Vec::new();
        for (latest, table) in
            latest.iter().flat_map(|it| repeat(it).zip(&it.record().origin.tables))
        {
            let name = table.name.clone().unwrap_or_default();
            if tables.iter().any(|(given, _)| *given == name) {
                continue;
            }
            let found = match table.path {
                Some(_) => recorded_input(table, None, &dataset)
                    .map(|input| tables.push((name.clone(), input))),
                None => NamedTable::recorded(latest, table).map(|(table, _)| kept.push(table)),
            };
            // A missing table is an error only if the recipe names it.
            if sql.to_lowercase().contains(&name) {
                found?;
            }
        }
        tables.sort_by(|a, b| a.0.cmp(&b.0));

        if inputs
            .iter()
            .chain(tables.iter().map(|(_, input)| input))
            .any(|input| path_of(input).is_some_and(|path| resolved(path) == dataset))
        {
            return Err(BuildError::Request(format!(
                "{} cannot be built from itself; name a new dataset",
                request.dataset.display()
            )));
        }
        let functions = with_recorded(request.functions.clone(), recorded, &sql)?;
        let seed = request.seed.or(recorded.map(|recorded| recorded.seed)).unwrap_or(0);
        Ok(Self {
            sources: Sources { inputs, tables, kept, options, functions },
            recipe,
            sql,
            seed,
            is_first_reading,
            dataset,
        })
    }

    /// Attachments for the rows that could not be read again unchanged: those of in-memory sources,
    /// and of every table that is not a version of another dataset.
    pub(crate) fn rows_to_keep(&self, tables: &[NamedTable]) -> BTreeMap<String, RecordBatch> {
        let in_memory = |(position, input): (usize, &Input)| match input {
            Input::Table { rows, .. } => {
                Some((Attachment::Source(position).to_string(), rows.clone()))
            }
            _ => None,
        };
        let tables = (tables.iter().filter(|table| table.dataset.is_none()))
            .map(|table| (Attachment::Table(&table.name).to_string(), table.rows.clone()));
        self.sources.inputs.iter().enumerate().filter_map(in_memory).chain(tables).collect()
    }

    /// The origin that the new version records. Its fingerprint hashes `normal_sql` and `bases`,
    /// because the recipe's text and the working directory can change without changing the result.
    pub(crate) fn origin(
        &self,
        normal_sql: &str,
        bases: &[PathBuf],
        tables: &[NamedTable],
        formulas: BTreeMap<String, String>,
        functions: &[FunctionRecord],
    ) -> Origin {
        let record = |name: Option<String>, input: Option<&Input>| {
            let path = input.and_then(path_of).map(absolute);
            let alike = path.as_ref().filter(|path| is_remote(path) == is_remote(&self.dataset));
            let relative_path =
                alike.and_then(|path| pathdiff::diff_paths(resolved(path), &self.dataset));
            let names = &self.sources.options.names;
            let written = match input {
                Some(Input::Table { name, .. }) => Some(name.clone()),
                _ => {
                    input.and_then(shown_path).map(|path| names.get(&path).cloned().unwrap_or(path))
                }
            };
            RecordedSource { name, path, relative_path, written, base: None, version: None }
        };
        let split = |input: &Input| {
            if let Input::Path(source) = input { source.split.clone() } else { None }
        };
        let sources: Vec<_> =
            self.sources.inputs.iter().map(|input| record(split(input), Some(input))).collect();
        let record_table = |table: &NamedTable| {
            let given = self.sources.tables.iter().find(|(name, _)| *name == table.name);
            RecordedSource {
                base: table.base.clone(),
                version: table.dataset.as_ref().map(Snapshot::id),
                ..record(Some(table.name.clone()), given.map(|(_, input)| input))
            }
        };
        let mut tables: Vec<_> = tables.iter().map(record_table).collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        let options = &self.sources.options;

        let paths: Vec<_> = sources
            .iter()
            .chain(&tables)
            .map(|source| (&source.name, source.path.as_deref().map(resolved)))
            .collect();
        let bases: Vec<_> = bases.iter().map(|base| resolved(base)).collect();
        let mut hashed = format!("{:?}", (normal_sql, self.seed, paths, bases, options.format));
        for version in tables.iter().filter_map(|table| table.version.as_ref()) {
            hashed += &format!(" {} {}", version.number, version.digest);
        }
        let columns: Vec<_> = options.columns.iter().map(ToString::to_string).collect();
        hashed.extend(columns.iter().map(|column| format!(" {column:?}")));
        let fingerprint = format!("{:032x}", xxh3_128(hashed.as_bytes()));
        Origin {
            recipe: self.recipe.clone(),
            sql: self.sql.clone(),
            seed: self.seed,
            sources,
            tables,
            options: RecordedOptions {
                root: options.root.clone(),
                format: options.format.map(|format| format.to_string()),
                columns,
                working_directory: options.working_directory.clone(),
            },
            formulas,
            functions: functions.iter().map(|function| serde_json::json!(function)).collect(),
            fingerprint,
            added: Vec::new(),
        }
    }
}

/// The users' functions that a version was built with.
pub(crate) fn recorded_functions(origin: &Origin) -> impl Iterator<Item = FunctionRecord> {
    origin.functions.iter().filter_map(|json| serde_json::from_value(json.clone()).ok())
}

/// Adds a stand-in for each recorded function that the recipe names and the request lacks.
pub(crate) fn with_recorded(
    given: Functions,
    recorded: Option<&Origin>,
    sql: &str,
) -> Result<Functions> {
    let sql = sql.to_lowercase();
    let mut named =
        recorded.into_iter().flat_map(recorded_functions).filter(|it| sql.contains(it.name()));
    Ok(named.try_fold(given, Functions::or_recorded).map_err(SqlError::from)?)
}

/// The recipe with the encoding of waveforms that it first gave this dataset.
fn as_begun(recipe: Recipe, context: &BuildContext<'_>) -> Result<Recipe> {
    let has_i16 = match (&context.latest, &context.store) {
        (Some(latest), _) => {
            let Origin { recipe: name, sql, .. } = &latest.record().origin;
            name.as_deref() == Some(recipe.name()) && !sql.contains("'flac'")
        }
        (None, Some(store)) => Checkpoint::any_of_format_1(store)?,
        (None, None) => false,
    };
    Ok(if has_i16 { recipe.keeping_i16() } else { recipe })
}

/// An update uses the recorded query, which would surprise someone who has just edited the recipe.
fn warn_if_edited(recorded: &Origin, context: &BuildContext<'_>) -> Result<()> {
    if let Some(name) = &recorded.recipe
        && let Ok(now) = Recipe::find(name)
        && as_begun(now, context)?.build_sql_differs_from(&recorded.sql)
    {
        context.progress.warn(format!("the recipe {name} has changed since it was recorded; pass --recipe {name} to use the new text"));
    }
    Ok(())
}

/// Warns if the dataset was copied together with its sources, since it still reads the originals.
fn warn_if_copied(source: &RecordedSource, dataset: &Path, progress: &Progress) {
    if let (Some(recorded), Some(relative)) = (&source.path, &source.relative_path) {
        let beside = resolved(&dataset.join(relative));
        if beside != resolved(recorded)
            && [&beside, recorded].iter().all(|path| exists(path).unwrap_or(false))
        {
            let (recorded, beside) = (recorded.display(), beside.display());
            progress.warn(format!("reading the recorded source {recorded}, not {beside}; name the sources again to change that"));
        }
    }
}

fn shown_path(input: &Input) -> Option<String> {
    path_of(input).map(|path| path.display().to_string())
}

fn path_of(input: &Input) -> Option<&Path> {
    if let Input::Path(source) = input { Some(&source.path) } else { None }
}

/// Makes an input's path absolute, because the recorded options may name another working directory.
fn with_absolute_path(input: &Input) -> Input {
    let mut input = input.clone();
    if let Input::Path(source) = &mut input {
        source.path = absolute(&source.path);
    }
    input
}
