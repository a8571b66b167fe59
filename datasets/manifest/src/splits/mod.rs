//! Assigns each row a split: its own, the one the user gave, or one inferred from file names.

mod names;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, StringArray, StringBuilder};
use itertools::Itertools;

use super::error::Result;
use super::parted::{Parts, Texts};
use super::paths::is_audio;
use super::strings::append;
use super::table::{Layout, Table};
pub(crate) use names::{Folders, split_in_name};
use names::{folder_path, is_training, prefer_held_out};

/// The split of rows that may be held-out audio. Null would not work, because feeds train on a null
/// split, which is what a corpus without splits has.
const UNASSIGNED: &str = "unassigned";

/// One source and its tables.
#[derive(Debug)]
pub(crate) struct SourceTables {
    /// The source's name as the user gave it.
    pub(crate) name: String,
    /// The split that the user gave it.
    pub(crate) given: Option<String>,
    pub(crate) tables: Vec<Table>,
}

/// Sets the column `split` of every table. Returns whether any training split was inferred.
pub(crate) fn assign(sources: &mut [SourceTables], warnings: &mut Vec<String>) -> Result<bool> {
    let named = splits_in_names(sources);
    let infers_training = AtomicBool::new(false);
    for (source, named) in sources.iter_mut().zip(named) {
        let (given, named) = (source.given.as_deref(), named.as_deref());
        let (below, is_divided) = below_source(&source.tables, given.or(named).is_some())?;
        for (table, below) in source.tables.iter_mut().zip(below) {
            // A source's own splits take precedence, so that passing it as `train=PATH` never moves
            // test clips into training.
            let own = table.text("split")?.unwrap_or_else(|| Texts::nulls(&table.parts));
            let splits = own.zip(&below).store(|(own, below)| {
                let (mut splits, mut infers) = (StringBuilder::with_capacity(own.len(), 0), false);
                for (own, below) in own.iter().zip(&below) {
                    let own = own.filter(|own| !own.is_empty());
                    let inferred = || match is_divided {
                        true => below.or(named.filter(|named| !is_training(named))),
                        false => prefer_held_out(below.into_iter().chain(named)),
                    };
                    let split = own.or(below.filter(|_| is_divided)).or(given).or_else(inferred);
                    infers |= own.or(given).is_none() && split.is_some_and(is_training);
                    match split {
                        Some(split) => append(&mut splits, &[split])?,
                        None => splits.append_null(),
                    }
                }
                infers_training.fetch_or(infers, Ordering::Relaxed);
                Ok(splits.finish())
            })?;
            if let Some(given) = given
                && let Some(kept) = splits.find(|split| split != given)?
            {
                warnings.push(format!(
                    "{}: its rows keep their own split, such as {kept:?}, not {given:?}",
                    table.origin
                ));
            }
            table.set("split", splits);
        }
    }
    Ok(infers_training.into_inner())
}

/// Marks rows without a split as unassigned. Used when other rows were inferred to be training.
pub(crate) fn mark_unassigned(source: &mut SourceTables, warnings: &mut Vec<String>) -> Result<()> {
    let (mut count, mut first) = (0, None);
    for table in &mut source.tables {
        let splits = table.require("split")?;
        let Some(row) = splits.null_rows().first()? else { continue };
        count += splits.null_rows().count()?;
        first.get_or_insert_with(|| table.location(row));
        table.fill("split", Texts::repeated(&table.parts, UNASSIGNED))?;
    }
    warnings.extend(first.map(|location| {
        format!(
            "{location}: other rows are named for training and this one has no split, so it is \
             {UNASSIGNED:?} and not trained on (rows: {count}); to train on them, give the source \
             as train={}",
            source.name
        )
    }));
    Ok(())
}

/// A file's class label: the name of its folder, unless that folder is a split.
pub(crate) fn label_of<'a>(file: &'a str, folders: &Folders) -> Option<&'a str> {
    let folder = folder_path(file);
    let name = folder.rsplit('/').next().filter(|name| !name.is_empty())?;
    let is_split = names::is_bare_split(name)
        && folders.split_of(folder).is_some_and(|split| split.path == folder);
    (!is_split).then_some(name)
}

/// Whether a source has split folders and this file is outside all of them.
pub(crate) fn is_outside_splits(file: &str, folders: &Folders) -> bool {
    folders.divide && folders.split_of(folder_path(file)).is_none()
}

/// The split that each source's name implies.
fn splits_in_names(sources: &[SourceTables]) -> Vec<Option<String>> {
    fn last_part(path: &Path) -> &str {
        path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
    let paths = || sources.iter().map(|source| Path::new(&source.name));
    let (names, folders) =
        (paths().map(last_part).counts(), paths().flat_map(Path::ancestors).counts());
    // The nearest split name among the parent folders that are not common to all sources.
    let above = |path: &Path| {
        let own = path.ancestors().skip(1).filter(|folder| folders[folder] < sources.len());
        own.map(last_part).find_map(split_in_name)
    };
    let folders_divide = !paths().filter_map(above).map(is_training).all_equal();
    let hub_names_differ = !paths().filter_map(names::of_hub_shard).all_equal();
    let of_source = |(source, path): (&SourceTables, &Path)| {
        let name = last_part(path);
        let is_folder = source.tables.iter().any(|table| table.layout != Layout::Listed);
        let split = match name {
            // `train.wav` is more likely a recording of a train.
            _ if is_audio(name) => None,
            // A corpus that is given alone is meant to be trained on, even `vox1_dev_wav`.
            _ if is_folder && sources.len() == 1 => {
                names::split_in_first_or_last_word(name.trim_end_matches(".zip"))
            }
            // Only the folder distinguishes `train/wav.scp` from `test/wav.scp`.
            _ if folders_divide || names[name] > 1 => split_in_name(name).or_else(|| above(path)),
            _ => split_in_name(name),
        };
        split.map(str::to_owned).or_else(|| names::of_hub_shard(path).filter(|_| hub_names_differ))
    };
    sources.iter().zip(paths()).map(of_source).collect()
}

/// For each table, each row's split as inferred from the file and folder names under the source.
/// Also returns whether those names divide the source into several splits.
fn below_source(tables: &[Table], is_named: bool) -> Result<(Vec<Texts>, bool)> {
    let paths_of = |table: &Table| match &table.layout {
        Layout::Shard(name) => Ok(Some(Texts::repeated(&Parts::of_rows(1), name))),
        // A manifest made for one split may list files from the folders of several splits.
        Layout::Listed if is_named => Ok(None),
        _ if let Some(own) = table.get("split")
            && own.null_rows().first()?.is_none() =>
        {
            Ok(None)
        }
        _ => table
            .get("path")
            .filter(|path| !path.data_type().is_nested())
            .map_or(Ok(None), |_| table.text("path")),
    };
    let paths: Vec<Option<Texts>> = tables.iter().map(paths_of).collect::<Result<_>>()?;
    let folders = Folders::of(&paths.iter().flatten().cloned().collect_vec())?;
    let hub_name = |table: &Table| match &table.layout {
        Layout::Shard(name) => names::of_hub_shard(name.as_ref()),
        _ => None,
    };
    // A name that all shards have, such as `data`, is not a split.
    let hub_names_differ = !tables.iter().map(hub_name).all_equal();

    let of_table = |(table, paths): (&Table, &Option<Texts>)| -> Result<Texts> {
        let split = match (&table.layout, paths) {
            (Layout::Shard(name), _) => {
                let hub_name = hub_name(table);
                of_shard(name, hub_name.as_deref(), hub_names_differ, &folders).map(str::to_owned)
            }
            (layout, Some(paths)) if *layout == Layout::Folders || folders.divide => {
                return paths
                    .store(|paths| Ok(of_files(&paths, &folders, *layout == Layout::Listed)));
            }
            _ => None,
        };
        Ok(match split {
            Some(split) => Texts::repeated(&table.parts, &split),
            None => Texts::nulls(&table.parts),
        })
    };
    let splits: Vec<_> = tables.iter().zip(&paths).map(of_table).collect::<Result<_>>()?;
    let distinct = |part: StringArray| {
        Ok(part.iter().dedup().unique().map(|split| split.map(str::to_owned)).collect_vec())
    };
    let found: Vec<_> = splits.iter().map(|splits| splits.gather(distinct)).try_collect()?;
    let each = || found.iter().flatten().flatten();
    let is_divided =
        !each().all_equal() && each().flatten().any(|split| split_in_name(split).is_some());
    Ok((splits, is_divided))
}

/// Each file's split, from its folders. A manifest's paths may include unrelated parent folders, so
/// with `must_divide` only folders that separate training from held-out files count.
fn of_files(paths: &StringArray, folders: &Folders, must_divide: bool) -> StringArray {
    let runs = paths.iter().map(|path| path.map(folder_path)).dedup_with_count();
    let splits = runs.flat_map(|(rows, folder)| {
        let found = folder.and_then(|folder| folders.split_of(folder));
        let found = found.filter(|folder| folder.divides || !must_divide);
        std::iter::repeat_n(found.map(|folder| folder.split), rows)
    });
    splits.collect()
}

/// The split of a shard such as `data/test.clean-00000-of-00004.parquet` or `dev/000.tar`.
fn of_shard<'a>(
    path: &str,
    hub_name: Option<&'a str>,
    hub_names_differ: bool,
    folders: &Folders,
) -> Option<&'a str> {
    let named = match (split_in_name(path.rsplit('/').next()?), hub_name) {
        // Feeds recognise a split by its prefix, so `en_train` must become `train`.
        (Some(split), Some(name)) if name.starts_with(split) => Some(name),
        (None, name) if hub_names_differ => name,
        (split, _) => split,
    };
    match folders.split_of(folder_path(path)) {
        Some(folder) if folder.divides && named.is_none_or(is_training) => {
            named.filter(|_| is_training(folder.split)).or(Some(folder.split))
        }
        folder => prefer_held_out(named.into_iter().chain(folder.map(|folder| folder.split))),
    }
}
