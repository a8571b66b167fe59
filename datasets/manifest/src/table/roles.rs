//! Finds the audio among a table's columns, by their names.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, UInt32Type};
use itertools::Itertools;
use wavefeed_tensor::AudioRef;

use super::times::{ENDS, STARTS, apply_times};
use super::{STANDARD, Table, references};
use crate::error::{Result, quoted};
use crate::strings::empty_as_null;
use crate::{Purpose, Reading, paths};

/// The names of the main path column, the surest first.
const AUDIO: &[&str] = &[
    "audio_filepath",
    "audio_filename",
    "audio",
    "audio_path",
    "audio_file",
    "audio_file_path",
    "audiopath",
    "wav_filename",
    "wav_path",
    "wav_file",
    "path",
    "file_name",
    "filename",
    "file_path",
    "filepath",
    "wav",
    "file",
];

/// `NAME` and one of these is a column of paths that gives the reference `NAME`.
const PATH_SUFFIXES: &[&str] = &["_path", "_filepath", "_file_name", "_wav"];

/// Whether a column of this name holds paths.
pub(crate) fn names_paths(name: &str) -> bool {
    AUDIO.contains(&name) || reference_name(name).is_some()
}

fn reference_name(column: &str) -> Option<&str> {
    let name = PATH_SUFFIXES.iter().find_map(|suffix| column.strip_suffix(suffix));
    name.filter(|name| !matches!(*name, "" | "text" | "file") && !STANDARD.contains(name))
}

/// Spells in lower case the names that mean something here.
pub(crate) fn fold_case(table: &mut Table) {
    for index in 0..table.columns.len() {
        let name = table.columns.keys()[index].to_lowercase();
        if names_paths(&name)
            || [&STANDARD[..], STARTS, ENDS].iter().any(|names| names.contains(&&*name))
        {
            // Refused when the table has both spellings, and then both stay.
            let _ = table.columns.replace_index(index, name);
        }
    }
}

fn is_text(column: &ArrayRef) -> bool {
    *column.data_type() == DataType::Utf8
}

/// The column that says where each row's audio is: references, or else paths.
pub(crate) fn audio_column(table: &Table) -> Option<String> {
    if table.has_audio() {
        return Some("audio".to_owned());
    }
    let references =
        table.columns.iter().filter(|(_, column)| AudioRef::is_type(column.data_type()));
    let named = AUDIO.iter().copied().filter(|name| table.get(name).is_some_and(is_text));
    let others = table
        .columns
        .iter()
        .filter(|(name, column)| is_text(column) && reference_name(name).is_some());
    // A table of stems may also have a `path` to each song's folder, or a `lyrics_path`.
    let columns = references
        .map(|(name, _)| name.as_str())
        .chain(named)
        .chain(others.map(|(name, _)| name.as_str()))
        .collect_vec();
    let holds_audio = |name: &&&str| {
        table.columns[**name]
            .as_string_opt::<i32>()
            .is_none_or(|paths| paths.iter().flatten().next().is_none_or(paths::is_audio))
    };
    columns.iter().find(holds_audio).or(columns.first()).map(|name| (*name).to_owned())
}

/// Makes references of a table's paths and times, looking for the files in the usual places.
pub(crate) fn attach_audio(table: &mut Table, reading: &mut Reading) -> Result<()> {
    let candidates = reading.candidates(&table.base);
    attach_audio_in(table, candidates, reading)
}

/// The same, with the folders that may be the base.
pub(crate) fn attach_audio_in(
    table: &mut Table,
    candidates: Vec<PathBuf>,
    reading: &mut Reading,
) -> Result<()> {
    fold_case(table);
    match audio_column(table) {
        Some(main) => {
            let made = locate(table, &main, candidates, reading)?;
            apply_times(table, &made, reading)
        }
        None if reading.purpose == Purpose::Join || table.rows == 0 => Ok(()),
        None => Err(table.invalid(format_args!(
            "no column says where the audio is; call one `path`, `audio_filepath` or `NAME_path` (it has {}), \
             or join the file with --table",
            table.columns.keys().take(20).map(|name| quoted(name)).join(", ")
        ))),
    }
}

/// Makes `audio` from the column `main`, and a reference from each other column of paths.
/// Returns the names of those it made.
fn locate(
    table: &mut Table,
    main: &str,
    candidates: Vec<PathBuf>,
    reading: &mut Reading,
) -> Result<Vec<String>> {
    let mut made = Vec::new();
    match table.columns[main].as_string_opt::<i32>() {
        Some(written) => {
            let written = tidy(written);
            if let Some(row) = written
                .iter()
                .position(|path| path.is_none())
                .filter(|_| reading.purpose == Purpose::Manifest)
            {
                return Err(table.invalid_row(
                    row,
                    format_args!("`{main}` is missing or empty; give a path or remove the row"),
                ));
            }
            reading.choose_base(table, &written, candidates)?;
            let audio = references::to_files(paths::resolve(&table.base, &written)?);
            keep_aside(table, "audio", main);
            table.set("audio", audio);
            if !table.has("path") {
                table.set_text("path", written.clone());
            }
            if main != "audio" {
                table.set_text(main, written);
            }
            made.push("audio".to_owned());
        }
        None => table.set("audio", table.columns[main].clone()),
    }
    for (column, values) in table.columns.clone() {
        let name = reference_name(&column).filter(|name| !table.has(name));
        if let Some((name, written)) = name.zip(values.as_string_opt::<i32>()) {
            table.set(name, references::to_files(paths::resolve(&table.base, &tidy(written))?));
            made.push(name.to_owned());
        }
    }
    for name in &made {
        for field in ["channel", "stream"] {
            let own = if name == "audio" { reference_name(main).unwrap_or(name) } else { name };
            if let Some(numbers) = counts(table, &[&format!("{own}_{field}"), field])? {
                table.set(name, references::with(&table.columns[name], field, numbers)?);
            }
        }
    }
    Ok(made)
}

/// Moves a user's column out of the way of a standard one, unless it is what that is made from.
fn keep_aside(table: &mut Table, name: &str, made_from: &str) {
    if let Some(index) = table.columns.get_index_of(name).filter(|_| name != made_from) {
        let _ = table.columns.replace_index(index, format!("original_{name}"));
    }
}

/// Paths with slashes, and null for an empty one.
fn tidy(written: &StringArray) -> StringArray {
    empty_as_null(&paths::with_slashes(written))
}

/// The first of these columns that holds numbers, as counts from 0. Other columns named `channel`
/// hold such things as broadcasters.
fn counts(table: &Table, names: &[&str]) -> Result<Option<ArrayRef>> {
    let Some(name) = names
        .iter()
        .find(|name| table.get(name).is_some_and(|column| column.data_type().is_numeric()))
    else {
        return Ok(None);
    };
    let numbers = cast(&table.columns[*name], &DataType::Float64)?;
    let numbers = numbers.as_primitive::<Float64Type>();
    let is_wrong = |number: f64| !number.is_nan() && f64::from(number as u32) != number;
    if let Some(row) = numbers.iter().position(|number| number.is_some_and(is_wrong)) {
        let problem =
            format!("`{name}` is {}; it must count from 0, or be renamed", numbers.value(row));
        return Err(table.invalid_row(row, problem));
    }
    Ok(Some(Arc::new(
        numbers.unary_opt::<_, UInt32Type>(|number| (!number.is_nan()).then_some(number as u32)),
    )))
}
