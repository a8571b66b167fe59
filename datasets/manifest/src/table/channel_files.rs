//! Recordings that a source lists as a file for each channel.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use itertools::Itertools;
use wavefeed_tensor::{AudioColumn, AudioRefBuilder, ChannelFile, Extension};

use super::{Table, references};
use crate::error::{ManifestError, Problem, Result};
use crate::parted::{Column, Parted};
use crate::paths;

const MAX_FILES: usize = 256;

/// The rows that have an extension, by their indices in their parts. Its paths are as written.
pub(crate) type Extensions = Parted<Vec<(usize, Extension)>>;

pub(crate) fn check_count(count: usize) -> Result<(), Problem> {
    match count {
        ..=MAX_FILES => Ok(()),
        _ => Err(format!("a recording has more files or channels than the limit of {MAX_FILES}")),
    }
}

/// Replaces each list of paths in a column with its first path, and returns the other paths for
/// [`attach`]. A row with a numeric `channel` keeps only the file of that channel.
pub(crate) fn take_lists(table: &mut Table, name: &str) -> Result<Option<Extensions>> {
    let Some(lists) = lists_in(table, name)? else { return Ok(None) };
    let channels = table.get("channel").filter(|channel| channel.data_type().is_numeric());
    let has_channels = channels.is_some();
    let channels = channels.map_or_else(
        || Column::nulls(&table.parts, DataType::Int64),
        |channels| channels.cast(DataType::Int64),
    );
    let origin = table.origin.clone();
    let chosen = lists.zip(&channels).with_first_rows().try_map(move |(first, part)| {
        let (mut lists, channels) = part;
        let mut channels = channels.as_primitive::<Int64Type>().iter().collect_vec();
        for (row, (list, channel)) in (first..).zip(lists.iter_mut().zip(&mut channels)) {
            choose(list, channel).map_err(|it| ManifestError::invalid(origin.location(row), it))?;
        }
        Ok((lists, channels))
    });
    let firsts = |lists: &[Vec<String>]| lists.iter().map(|list| list.first()).collect();
    table.set(name, chosen.store::<StringArray>(|(lists, _)| Ok(firsts(&lists)))?);
    if has_channels {
        let channels = chosen.map(|(_, channels)| Arc::new(Int64Array::from(channels)) as ArrayRef);
        table.set("channel", Column::new(DataType::Int64, channels));
    }
    let extension = |(row, list): (usize, Vec<String>)| {
        let files = list.into_iter().skip(1).map(|path| ChannelFile { path, channel: None });
        let extension = Extension { more_channels: files.collect(), ..Extension::default() };
        (!extension.more_channels.is_empty()).then_some((row, extension))
    };
    Ok(Some(
        chosen.map(move |(lists, _)| lists.into_iter().enumerate().filter_map(extension).collect()),
    ))
}

/// Narrows several files to that of the row's channel, which then has done its job.
fn choose(list: &mut Vec<String>, channel: &mut Option<i64>) -> Result<(), Problem> {
    check_count(list.len())?;
    if let Some(channel) = channel.take_if(|_| list.len() > 1) {
        let file = usize::try_from(channel).ok().and_then(|channel| list.get(channel));
        *list = vec![file.ok_or_else(|| format!("it has no file for channel {channel}"))?.clone()];
    }
    Ok(())
}

/// Each row's paths, if any row has a list. A column that mixes paths and lists holds JSON text.
fn lists_in(table: &Table, name: &str) -> Result<Option<Parted<Vec<Vec<String>>>>> {
    let Some(column) = table.get(name) else { return Ok(None) };
    let has_lists = match column.texts() {
        Some(texts) => texts.has(is_list)?,
        None => matches!(column.data_type(), DataType::List(_)),
    };
    if !has_lists {
        return Ok(None);
    }
    let origin = table.origin.clone();
    let problem = format!("`{name}` must be a path or a list of paths");
    let lists = column.with_first_rows().try_map(move |(first, part)| {
        let wrong = |row| ManifestError::invalid(origin.location(first + row), &problem);
        (0..part.len()).map(|row| paths_in(&part, row).ok_or_else(|| wrong(row))).collect()
    });
    lists.gather(|_| Ok(()))?;
    Ok(Some(lists))
}

fn is_list(text: &str) -> bool {
    text.starts_with('[') && text.ends_with(']')
}

fn paths_in(part: &ArrayRef, row: usize) -> Option<Vec<String>> {
    if let Some(lists) = part.as_list_opt::<i32>() {
        let list = lists.value(row);
        return list.as_string_opt::<i32>()?.iter().map(|path| path.map(str::to_owned)).collect();
    }
    match part.is_valid(row).then(|| part.as_string::<i32>().value(row)) {
        Some(text) if is_list(text) => serde_json::from_str(text).ok(),
        path => Some(path.into_iter().map(str::to_owned).collect()),
    }
}

/// The first row that has an extension.
pub(crate) fn first_row(extensions: Option<&Extensions>) -> Result<Option<usize>> {
    let Some(extensions) = extensions else { return Ok(None) };
    extensions.with_first_rows().find_map(|(first, rows)| Some(first + rows.first()?.0))
}

/// Gives rows of the column `audio` their extensions.
pub(crate) fn attach(table: &mut Table, extensions: Option<Extensions>) -> Result<()> {
    if let Some((audio, extensions)) = table.audio().zip(extensions)
        && extensions.any(|rows| !rows.is_empty())?
    {
        let extend = |(audio, extensions)| extended(audio, extensions, &table.base);
        table.set("audio", references::column(audio.zip(&extensions).store(extend)?));
    }
    Ok(())
}

fn extended(audio: ArrayRef, extensions: Vec<(usize, Extension)>, base: &Path) -> Result<ArrayRef> {
    let Some(column) = AudioColumn::new(&audio) else {
        return Ok(audio);
    };
    let files = extensions.iter().flat_map(|(_, extension)| &extension.more_channels);
    let written = StringArray::from_iter_values(files.map(|file| &file.path).collect_vec());
    let resolved = paths::resolve(base, &paths::with_slashes(&written))?;
    let (mut resolved, mut extensions) =
        (resolved.iter().flatten(), extensions.into_iter().peekable());
    let mut references = AudioRefBuilder::default();
    for row in 0..audio.len() {
        let mut audio = column.get(row);
        if let Some((_, mut extension)) = extensions.next_if(|(extended, _)| *extended == row) {
            for (file, path) in extension.more_channels.iter_mut().zip(&mut resolved) {
                path.clone_into(&mut file.path);
            }
            audio.iter_mut().for_each(|audio| audio.extension = extension.clone());
        }
        references.push(audio.as_ref());
    }
    Ok(references.finish())
}
