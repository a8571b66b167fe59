//! Detects a table's audio columns by their names.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, UInt32Type};
use itertools::Itertools;
use wavefeed_tensor::AudioRef;

use super::times::{apply_times, is_plain_name, may_bound_segment};
use super::{STANDARD, Table, given, references};
use crate::columns::Role;
use crate::error::{Result, quoted};
use crate::parted::{Column, Texts};
use crate::strings::empty_as_null;
use crate::{Purpose, ReadContext, paths};

/// The names of the main path column, in order of preference.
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

/// A column called `NAME` plus one of these suffixes holds paths, and yields the reference `NAME`.
const PATH_SUFFIXES: &[&str] = &["_path", "_filepath", "_file_name", "_wav"];

/// Whether a column of this name holds paths.
pub(crate) fn names_paths(name: &str) -> bool {
    AUDIO.contains(&name) || reference_name(name).is_some()
}

/// Whether a field of this name in a NeMo manifest may select a file, a segment or a channel.
pub fn locates_audio(name: &str) -> bool {
    let name = name.to_lowercase();
    names_paths(&name)
        || may_bound_segment(&name)
        || matches!(&*name, "channel_selector" | "text_filepath")
        || matches!(name.rsplit('_').next(), Some("channel" | "stream"))
}

fn reference_name(column: &str) -> Option<&str> {
    let name = PATH_SUFFIXES.iter().find_map(|suffix| column.strip_suffix(suffix));
    name.filter(|name| !matches!(*name, "" | "text" | "file") && !STANDARD.contains(name))
}

/// Normalises a table's column names, and looks up the roles that the user gave to its columns.
pub(crate) fn prepare(table: &mut Table, context: &mut ReadContext) -> Result<()> {
    fold_case(table);
    given::assign(table, context)
}

/// Lowercases the names of path, time and standard columns.
pub(crate) fn fold_case(table: &mut Table) {
    for index in 0..table.columns.len() {
        let name = table.columns.keys()[index].to_lowercase();
        if names_paths(&name) || is_plain_name(&name) || STANDARD.contains(&&*name) {
            // This fails if the table has both spellings, and then both columns are kept.
            let _ = table.columns.replace_index(index, name);
        }
    }
}

fn is_text(column: &Column) -> bool {
    *column.data_type() == DataType::Utf8
}

/// The column that says where each row's audio is: references, or else paths.
pub(crate) fn audio_column(table: &Table) -> Result<Option<String>> {
    if let Some(given) = table.roles.given(Role::Path) {
        return Ok(Some(given.column.clone()));
    }
    if table.has_audio() {
        return Ok(Some("audio".to_owned()));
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
        .filter(|name| !table.roles.is_ignored(name))
        .collect_vec();
    for &name in &columns {
        let first = table.columns[name].texts().map(|paths| paths.find(|_| true)).transpose()?;
        if first.flatten().is_none_or(|path| paths::is_audio(&path)) {
            return Ok(Some(name.to_owned()));
        }
    }
    Ok(columns.first().map(|name| (*name).to_owned()))
}

/// Builds references from a table's paths and times, probing the default base folders.
pub(crate) fn attach_audio(table: &mut Table, context: &mut ReadContext) -> Result<()> {
    let candidates = context.candidates(&table.base);
    attach_audio_in(table, candidates, context)
}

/// Like [`attach_audio`], with explicit candidates for the base folder.
pub(crate) fn attach_audio_in(
    table: &mut Table,
    candidates: Vec<PathBuf>,
    context: &mut ReadContext,
) -> Result<()> {
    attach_audio_beside(table, Vec::new(), candidates, context)
}

/// Like [`attach_audio_in`], for a table whose reader has made the reference columns in `made`.
pub(crate) fn attach_audio_beside(
    table: &mut Table,
    made: Vec<String>,
    candidates: Vec<PathBuf>,
    context: &mut ReadContext,
) -> Result<()> {
    let made = attach_whole_files(table, made, candidates, context)?;
    made.map_or(Ok(()), |made| apply_times(table, &made, context))
}

/// Builds references without their times. Returns their columns, or `None` if there is no audio.
pub(crate) fn attach_whole_files(
    table: &mut Table,
    mut made: Vec<String>,
    candidates: Vec<PathBuf>,
    context: &mut ReadContext,
) -> Result<Option<Vec<String>>> {
    prepare(table, context)?;
    match audio_column(table)? {
        Some(main) => {
            made.extend(made.contains(&main).then(|| "audio".to_owned()));
            made.extend(build_references(table, &main, candidates, context)?);
            table.roles.note(Role::Path, &main);
            Ok(Some(made))
        }
        None if context.purpose == Purpose::Join || table.rows() == 0 => Ok(None),
        None => Err(table.invalid(format_args!(
            "no column says where the audio is; call one `path` or add --column path=NAME (it has {}), \
             or join the file with --table",
            table.columns.keys().take(20).map(|name| quoted(name)).join(", ")
        ))),
    }
}

/// Builds `audio` from the column `main`, and a reference column from each other column of paths.
/// Returns the names of the columns that it built.
fn build_references(
    table: &mut Table,
    main: &str,
    candidates: Vec<PathBuf>,
    context: &mut ReadContext,
) -> Result<Vec<String>> {
    let mut made = Vec::new();
    if main != "audio" {
        table.set_aside("audio");
    }
    if main != "path" && table.roles.given(Role::Path).is_some() && table.set_aside("path") {
        table.roles.ignore("original_path");
    }
    match table.columns[main].texts() {
        Some(written) => {
            let written = normalize_paths(&written);
            if context.purpose == Purpose::Manifest
                && let Some(row) = written.null_rows().first()?
            {
                return Err(table.invalid_row(
                    row,
                    format_args!("`{main}` is missing or empty; give a path or remove the row"),
                ));
            }
            context.choose_base(table, &written, candidates)?;
            let audio = references::to_files(&paths::resolve_all(&table.base, &written)?);
            table.set("audio", audio);
            if !table.has("path") {
                table.set("path", written.clone());
            }
            if main != "audio" {
                table.set(main, written);
            }
            made.push("audio".to_owned());
        }
        None if AudioRef::is_type(table.columns[main].data_type()) => {
            table.set("audio", table.columns[main].clone());
        }
        None => return Err(table.invalid(format_args!("`{main}` must hold paths, as text"))),
    }
    for (column, values) in table.columns.clone() {
        let name = reference_name(&column)
            .filter(|name| !table.has(name) && !table.roles.is_ignored(&column));
        if let Some((name, written)) = name.zip(values.texts()) {
            table.set(
                name,
                references::to_files(&paths::resolve_all(&table.base, &normalize_paths(&written))?),
            );
            made.push(name.to_owned());
        }
    }
    for name in &made {
        for field in ["channel", "stream"] {
            let own = if name == "audio" { reference_name(main).unwrap_or(name) } else { name };
            if let Some(numbers) = index_column(table, &[&format!("{own}_{field}"), field])? {
                table.set(name, references::with(&table.columns[name], field, numbers));
            }
        }
    }
    Ok(made)
}

/// Replaces backslashes with slashes, and empty paths with null.
fn normalize_paths(written: &Texts) -> Texts {
    written.map(|written| empty_as_null(&paths::with_slashes(&written)))
}

/// The first numeric column among `names`, as zero-based indices. A text column called `channel` is
/// ignored, because it holds something else, such as a broadcaster.
fn index_column(table: &Table, names: &[&str]) -> Result<Option<Column>> {
    let Some(name) = names
        .iter()
        .find(|name| table.get(name).is_some_and(|column| column.data_type().is_numeric()))
    else {
        return Ok(None);
    };
    let numbers = table.columns[*name].to_numbers();
    let is_wrong = |number: f64| !number.is_nan() && f64::from(number as u32) != number;
    if let Some(row) = numbers.position(is_wrong)? {
        let problem =
            format!("`{name}` is {}; it must count from 0, or be renamed", numbers.value(row)?);
        return Err(table.invalid_row(row, problem));
    }
    let indices = numbers.map(|numbers| -> ArrayRef {
        Arc::new(numbers.unary_opt::<_, UInt32Type>(|it| (!it.is_nan()).then_some(it as u32)))
    });
    Ok(Some(Column::new(DataType::UInt32, indices)))
}
