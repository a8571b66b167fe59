//! Recordings that a source lists as a file for each channel.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use itertools::Itertools;
use wavefeed_tensor::{AudioColumn, AudioRefBuilder, ChannelFile, Extension};

use super::Table;
use crate::error::{Problem, Result};
use crate::paths;

const MAX_FILES: usize = 256;

pub(crate) fn check_count(count: usize) -> Result<(), Problem> {
    match count {
        ..=MAX_FILES => Ok(()),
        _ => Err(format!("a recording has more files or channels than the limit of {MAX_FILES}")),
    }
}

/// Replaces each list of paths in a column with its first path, and returns the other paths for
/// [`attach`]. A row with a numeric `channel` keeps only the file of that channel.
pub(crate) fn take_lists(table: &mut Table, name: &str) -> Result<Vec<(usize, Extension)>> {
    let Some(lists) = lists_in(table, name)? else { return Ok(Vec::new()) };
    let channel = table.get("channel").filter(|channel| channel.data_type().is_numeric());
    let channel = channel.map(|channel| cast(channel, &DataType::Int64)).transpose()?;
    let mut channels =
        channel.map(|channel| channel.as_primitive::<Int64Type>().iter().collect_vec());
    let (mut firsts, mut extensions) = (Vec::new(), Vec::new());
    for (row, mut list) in lists.into_iter().enumerate() {
        check_count(list.len()).map_err(|problem| table.invalid_row(row, problem))?;
        if list.len() > 1
            && let Some(channel) = channels.as_mut().and_then(|channels| channels[row].take())
        {
            let file = usize::try_from(channel).ok().and_then(|channel| list.get(channel));
            let problem =
                || table.invalid_row(row, format_args!("it has no file for channel {channel}"));
            list = vec![file.ok_or_else(problem)?.clone()];
        }
        let mut list = list.into_iter();
        firsts.push(list.next());
        let more_channels = list.map(|path| ChannelFile { path, channel: None }).collect_vec();
        if !more_channels.is_empty() {
            extensions.push((row, Extension { more_channels, ..Extension::default() }));
        }
    }
    table.set_text(name, firsts.into());
    if let Some(channels) = channels {
        table.set("channel", Arc::new(Int64Array::from(channels)));
    }
    Ok(extensions)
}

/// Each row's paths, if any row has a list. A column that mixes paths and lists holds JSON text.
fn lists_in(table: &Table, name: &str) -> Result<Option<Vec<Vec<String>>>> {
    let Some(column) = table.get(name) else { return Ok(None) };
    let wrong =
        |row| table.invalid_row(row, format_args!("`{name}` must be a path or a list of paths"));
    if let Some(lists) = column.as_list_opt::<i32>() {
        let list = |row| {
            let list = lists.value(row);
            let paths = list.as_string_opt::<i32>().filter(|paths| paths.null_count() == 0);
            Ok(paths.ok_or_else(|| wrong(row))?.iter().flatten().map(str::to_owned).collect())
        };
        return (0..table.rows).map(list).collect::<Result<_>>().map(Some);
    }
    let is_list = |text: &str| text.starts_with('[') && text.ends_with(']');
    let Some(texts) = column.as_string_opt::<i32>().filter(|it| it.iter().flatten().any(is_list))
    else {
        return Ok(None);
    };
    let list = |(row, text): (usize, Option<&str>)| match text {
        Some(text) if is_list(text) => serde_json::from_str(text).map_err(|_| wrong(row)),
        path => Ok(path.into_iter().map(str::to_owned).collect()),
    };
    texts.iter().enumerate().map(list).collect::<Result<_>>().map(Some)
}

/// Gives rows of the column `audio` their extensions, whose paths are as the source wrote them.
pub(crate) fn attach(table: &mut Table, extensions: Vec<(usize, Extension)>) -> Result<()> {
    let Some(column) = table.get("audio").and_then(|audio| AudioColumn::new(audio)) else {
        return Ok(());
    };
    if extensions.is_empty() {
        return Ok(());
    }
    let files = extensions.iter().flat_map(|(_, extension)| &extension.more_channels);
    let written = StringArray::from_iter_values(files.map(|file| &file.path).collect_vec());
    let resolved = paths::resolve(&table.base, &paths::with_slashes(&written))?;
    let (mut resolved, mut extensions) =
        (resolved.iter().flatten(), extensions.into_iter().peekable());
    let mut references = AudioRefBuilder::default();
    for row in 0..table.rows {
        let mut audio = column.get(row);
        if let Some((_, mut extension)) = extensions.next_if(|(extended, _)| *extended == row) {
            for (file, path) in extension.more_channels.iter_mut().zip(&mut resolved) {
                path.clone_into(&mut file.path);
            }
            audio.iter_mut().for_each(|audio| audio.extension = extension.clone());
        }
        references.push(audio.as_ref());
    }
    table.set("audio", references.finish());
    Ok(())
}
