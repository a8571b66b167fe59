//! Finds the audio and the times among a table's columns, by their names.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, TimeUnit, UInt32Type};
use itertools::Itertools;
use wavefeed_udfs::AudioRef;

use super::typing::is_missing;
use super::{STANDARD, Table, references};
use crate::manifest::error::{Problem, Result, quoted};
use crate::manifest::{Purpose, Reading, paths};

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

const STARTS: &[&str] = &["start", "onset", "offset"];
const ENDS: &[&str] = &["end", "stop"];

/// How far a stated duration may be from the end minus the start, all three being rounded.
const ROUNDING_SECONDS: f64 = 0.02;

/// Whether a column of this name holds paths.
pub(in crate::manifest) fn names_paths(name: &str) -> bool {
    AUDIO.contains(&name) || reference_name(name).is_some()
}

fn reference_name(column: &str) -> Option<&str> {
    let name = PATH_SUFFIXES.iter().find_map(|suffix| column.strip_suffix(suffix));
    name.filter(|name| !matches!(*name, "" | "text" | "file") && !STANDARD.contains(name))
}

/// Spells in lower case the names that mean something here.
pub(in crate::manifest) fn fold_case(table: &mut Table) {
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
pub(in crate::manifest) fn audio_column(table: &Table) -> Option<String> {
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
pub(in crate::manifest) fn attach_audio(table: &mut Table, reading: &mut Reading) -> Result<()> {
    let candidates = reading.candidates(&table.base);
    attach_audio_in(table, candidates, reading)
}

/// The same, with the folders that may be the base.
pub(in crate::manifest) fn attach_audio_in(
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
            reading.choose_base(table, &written, candidates);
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
    let written = paths::with_slashes(written);
    if written.iter().any(|path| path == Some("")) {
        return written.iter().map(|path| path.filter(|path| !path.is_empty())).collect();
    }
    written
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

/// Sets the columns `start` and `duration`, and cuts the references named in `cut` to them.
///
/// A duration without a start describes the file and cuts nothing, except in NeMo's manifests.
pub(in crate::manifest) fn apply_times(
    table: &mut Table,
    cut: &[String],
    reading: &mut Reading,
) -> Result<()> {
    let first = |names: &[&'static str]| names.iter().copied().find(|name| table.has(name));
    let start_name = first(STARTS);
    // Lists of sound events pair `onset` with an `offset` that is the end.
    let end_name =
        first(if start_name == Some("onset") { &["offset", "end", "stop"] } else { ENDS });
    let column = |name: Option<&str>| name.map(|name| seconds(table, name)).transpose();
    let (start, mut duration) = (column(start_name)?, column(first(&["duration"]))?);
    let end = column(end_name.filter(|_| start.is_some()))?;
    let is_nemo = table.has("audio_filepath") || table.has("audio_filename");
    if is_nemo {
        duration =
            duration.map(|stated| stated.unary_opt(|seconds| (seconds != 0.0).then_some(seconds)));
    }
    if let Some((start, end)) = start.as_ref().zip(end) {
        duration = Some(lengths(table, start, &end, duration.as_ref(), reading));
    }
    if let Some(row) = start.as_ref().filter(|_| !is_nemo).and_then(first_gap) {
        reading.warn(
            table.place(row),
            "it has no start though other rows do, so it is its whole file",
        );
    }
    let length = match (&start, &duration) {
        (_, Some(duration)) if is_nemo => Some(duration.clone()),
        (Some(start), Some(duration)) => {
            Some(start.iter().zip(duration).map(|(start, length)| start.and(length)).collect())
        }
        _ => None,
    };
    for name in cut {
        for (field, values) in [("start", &start), ("duration", &length)] {
            if let Some(values) = values {
                table.set(
                    name,
                    references::with(&table.columns[name], field, Arc::new(values.clone()))?,
                );
            }
        }
    }
    for (name, values) in [("start", start), ("duration", duration)] {
        values.into_iter().for_each(|values| table.set(name, Arc::new(values)));
    }
    Ok(())
}

/// The first null of a column that also has values.
fn first_gap(column: &Float64Array) -> Option<usize> {
    column.iter().position(|value| value.is_none()).filter(|_| column.null_count() < column.len())
}

/// The time from each start to its end; the stated duration where a row lacks either.
fn lengths(
    table: &Table,
    start: &Float64Array,
    end: &Float64Array,
    stated: Option<&Float64Array>,
    reading: &mut Reading,
) -> Float64Array {
    let mut disputed = None;
    let length = |(row, (start, end)): (usize, (Option<f64>, Option<f64>))| {
        let stated = stated.filter(|stated| stated.is_valid(row)).map(|stated| stated.value(row));
        let length = start.zip(end).map(|(start, end)| between(start, end));
        if length
            .zip(stated)
            .is_some_and(|(length, stated)| (length - stated).abs() > ROUNDING_SECONDS)
        {
            disputed.get_or_insert(row);
        }
        length.or(stated)
    };
    let lengths = start.iter().zip(end).enumerate().map(length).collect();
    if let Some(row) = disputed {
        reading.warn(
            table.origin.place(row),
            "`duration` is not the time from start to end, which takes its place",
        );
    }
    lengths
}

/// The time between two others, without the noise of subtracting binary fractions.
pub(in crate::manifest) fn between(start: f64, end: f64) -> f64 {
    ((end - start) * 1e9).round() / 1e9
}

/// Makes sure that `start` and `duration` are seconds.
pub(in crate::manifest) fn times_to_seconds(table: &mut Table) -> Result<()> {
    for name in ["start", "duration"] {
        if table.has(name) {
            table.set(name, Arc::new(seconds(table, name)?));
        }
    }
    Ok(())
}

/// A column as finite numbers, with null for a missing one.
pub(in crate::manifest) fn seconds(table: &Table, name: &str) -> Result<Float64Array> {
    let column = &table.columns[name];
    let wrong = |row, value: &str| {
        table.invalid_row(
            row,
            format_args!(
                "`{name}` is {}; write seconds as a plain number, such as 1.5",
                quoted(value)
            ),
        )
    };
    let numbers: Float64Array = match column.data_type() {
        DataType::Utf8 => {
            let parse = |(row, text): (usize, Option<&str>)| {
                let text = text.map(str::trim).filter(|text| !is_missing(text));
                text.map(|text| text.parse::<f64>().map_err(|_| wrong(row, text))).transpose()
            };
            column
                .as_string::<i32>()
                .iter()
                .enumerate()
                .map(parse)
                .collect::<Result<Vec<_>>>()?
                .into()
        }
        DataType::Duration(_) => {
            let micros =
                cast(&cast(column, &DataType::Duration(TimeUnit::Microsecond))?, &DataType::Int64)?;
            cast(&micros, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .unary(|micros| micros / 1e6)
        }
        other if other.is_numeric() || other.is_null() => {
            cast(column, &DataType::Float64)?.as_primitive().clone()
        }
        other => return Err(table.invalid(format_args!("`{name}` must hold seconds, not {other}"))),
    };
    if let Some(row) = numbers.iter().position(|number| number.is_some_and(f64::is_infinite)) {
        return Err(wrong(row, &numbers.value(row).to_string()));
    }
    if numbers.values().iter().any(|number| number.is_nan()) {
        return Ok(numbers.unary_opt(|number| (!number.is_nan()).then_some(number)));
    }
    Ok(numbers)
}

/// One time in seconds.
pub(in crate::manifest) fn parse_seconds(text: &str) -> Result<f64, Problem> {
    let seconds = text.parse().ok().filter(|seconds: &f64| seconds.is_finite());
    seconds.ok_or_else(|| {
        format!("{} is not a time; write seconds as a plain number, such as 1.5", quoted(text))
    })
}
