//! Checks that keep a segment from being read as its whole recording, or from being cut twice.

use arrow::array::Array;
use itertools::Itertools;
use rayon::prelude::*;

use super::columns::{Time, Times, empty_start, free};
use super::intervals;
use super::names::{self, Resemblance};
use super::survey::Survey;
use super::values::Content;
use crate::columns::Role;
use crate::error::Result;
use crate::parted::{Numbers, Repeats};
use crate::{Purpose, ReadContext};

/// How many files are opened to learn something about all rows.
pub(super) const PROBES: usize = 8;

/// Whether a row's file is as long as `seconds`; `None` if the file cannot be read.
fn lasts(table: &Survey<'_>, row: usize, seconds: f64, most: f64) -> Result<Option<bool>> {
    // Stated lengths are rounded, and MP3 decoders differ in the padding that they trim.
    let tolerance = (0.005 + seconds / 10.0).min(0.5).min(most);
    Ok(table.recording_seconds(row)?.map(|own| (own - seconds).abs() <= tolerance))
}

/// Whether each sampled file is only as long as its segment, though the segment starts after zero.
/// Such a file cannot contain the segment: the file is the segment.
pub(super) fn is_already_cut(
    table: &Survey<'_>,
    start: &Numbers,
    lengths: &Numbers,
) -> Result<bool> {
    let rows_starting = |holds: fn(f64) -> bool| {
        let rows = start.zip(lengths).rows_where(move |(start, lengths), row| {
            start.is_valid(row) && lengths.is_valid(row) && holds(start.value(row))
        });
        rows.spread(PROBES)
    };
    let mut is_cut = false;
    for row in rows_starting(|start| start > 0.0)? {
        match lasts(table, row, lengths.value(row)?, start.value(row)? / 2.0)? {
            Some(false) => return Ok(false),
            Some(true) => is_cut = true,
            None => {}
        }
    }
    if !is_cut {
        return Ok(false);
    }
    // A row that starts at zero cannot show that its file is cut, but can show that it is not.
    for row in rows_starting(|start| start == 0.0)? {
        if lasts(table, row, lengths.value(row)?, f64::MAX)? == Some(false) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Refuses a row that has a start and an empty end. An empty `duration` means the rest of the file.
pub(super) fn check_ends(table: &Survey<'_>, times: &Times, is_nemo: bool) -> Result<()> {
    let Some(start) = &times.start else { return Ok(()) };
    if table.has("duration") && (is_nemo || times.end.is_none()) {
        return Ok(());
    }
    let is_length = |name: &&str| {
        let time = names::parse(name).or_else(|| names::parse_paired(name));
        time.is_some_and(|time| time.role != Role::Start || time.word == "offset" && !is_nemo)
    };
    let lengths = || times.end.iter().chain(&times.duration);
    let name = lengths().next().map(|time| time.source.column.as_str()).or_else(|| {
        free(table).filter(is_length).find(|name| table.content(name) == Content::Empty)
    });
    let Some(name) = name else { return Ok(()) };
    let rows = start.seconds.zip(&first_of(table, lengths()));
    let lack_ends =
        rows.rows_where(|(start, length), row| start.is_valid(row) && length.is_null(row));
    let Some(row) = lack_ends.first()? else { return Ok(()) };
    let problem = format!(
        "`{name}` is empty, so the segment has no end; fill it in (a workbook's formula needs a \
         saved value), or add --column none={name} to read every row to the end of its file"
    );
    Err(table.invalid_row(row, problem))
}

/// For each row, the first of these times that it has.
fn first_of<'a>(table: &Survey<'_>, times: impl IntoIterator<Item = &'a Time>) -> Numbers {
    let times = times.into_iter().map(|time| time.seconds.clone());
    let first = times.reduce(|first, second| first.combine(&second, Option::or));
    first.unwrap_or_else(|| Numbers::nulls(&table.parts))
}

/// Refuses a row that has an end or a duration and no start, unless that is its whole file.
pub(super) fn check_starts(
    table: &Survey<'_>,
    times: &Times,
    is_nemo: bool,
    context: &mut ReadContext,
) -> Result<()> {
    let start = times.start.as_ref();
    let name = start.map(|start| start.source.column.as_str()).or_else(|| empty_start(table));
    let duration = times.duration.as_ref().filter(|_| name.is_some() && !is_nemo);
    let lengths = first_of(table, times.end.iter().chain(duration)).cached();
    let rows_without_start = |has_length: bool| {
        first_of(table, start).zip(&lengths).rows_where(move |(start, lengths), row| {
            start.is_null(row) && lengths.is_valid(row) == has_length
        })
    };
    let check = |&row: &usize| {
        if lasts(table, row, lengths.value(row)?, f64::MAX)? != Some(false) {
            return Ok(());
        }
        let time = match &times.end {
            Some(end) if end.seconds.get(row)?.is_some() => Some(end),
            _ => duration,
        };
        let column = time.map_or("", |time| &time.source.column);
        let problem = match name {
            Some(start) => format!(
                "`{start}` is empty, and `{column}` is not the length of the file; \
                 write 0 for the file's beginning, or name another column with --column start=NAME"
            ),
            None => format!(
                "`{column}` ends a segment, and no column starts it; \
                 add --column start=NAME, or --column none={column} to read whole files"
            ),
        };
        Err(table.invalid_row(row, problem))
    };
    let check_all =
        |rows: Vec<usize>| rows.par_iter().map(check).find_first(Result::is_err).unwrap_or(Ok(()));
    if start.is_none() {
        return check_all(rows_without_start(true).spread(PROBES)?);
    }
    rows_without_start(true).in_order(check_all)?;
    if !is_nemo && let Some(row) = rows_without_start(false).first()? {
        context.warn(
            table.location(row),
            "it has no start though other rows do, so it is its whole file",
        );
    }
    Ok(())
}

/// Refuses a column that may hold the start or the length that the table otherwise lacks.
pub(super) fn check_unknown(
    table: &Survey<'_>,
    times: &Times,
    context: &mut ReadContext,
) -> Result<()> {
    if times.start.is_some()
        && first_of(table, times.end.iter().chain(&times.duration)).has_values()?
    {
        return Ok(());
    }
    let holds_numbers =
        |name: &str| !matches!(table.content(name), Content::Empty | Content::Other);
    let unknown = free(table)
        .filter(|name| names::parse(name).is_none())
        .filter_map(|name| Some((name, names::resemblance(name)?)))
        .filter(|(name, _)| holds_numbers(name))
        .collect_vec();
    let like = |wanted| unknown.iter().find(|(_, like)| *like == wanted).map(|(name, _)| *name);
    let (name, role) = match (&times.start, like(Resemblance::Start)) {
        (Some(start), _) => {
            let mut others = free(table)
                .filter(|name| names::parse(name).is_none() && *name != start.source.column);
            let end = others.find(|name| names::may_end(name) && holds_numbers(name));
            (end, "end=NAME:UNIT or --column duration")
        }
        (None, Some(name)) => (Some(name), "start"),
        (None, None) => match like(Resemblance::Weak) {
            Some(name) if repeats_paths(table)? => (Some(name), "start"),
            _ => (None, "start"),
        },
    };
    let (name, flags) = match name {
        Some(name) => (name, format!("{}={name}:UNIT", role.replace("NAME", name))),
        None if times.start.is_some() => return Ok(()),
        None => match intervals::find(table)? {
            Some([start, end]) => (start, format!("start={start}:UNIT --column end={end}:UNIT")),
            None => return Ok(()),
        },
    };
    if let Some(duration) = times.duration.as_ref().filter(|_| times.start.is_none())
        && are_whole_files(table, &duration.seconds)?
    {
        return Ok(());
    }
    let problem = format!("`{name}` looks like a time, and its meaning or unit is not known");
    if context.purpose == Purpose::Join {
        context.warn(&table.origin, format_args!("{problem}, so it cuts no audio"));
        return Ok(());
    }
    Err(table.invalid(format_args!(
        "{problem}; add --column {flags}, with a unit such as s, ms or samples, \
         or --column none={name} if it is no position in the audio"
    )))
}

fn repeats_paths(table: &Survey<'_>) -> Result<bool> {
    let Ok(Some(paths)) = table.text("path") else { return Ok(false) };
    Ok(!Repeats::of(&paths)?.is_empty())
}

/// Whether the sampled files are as long as their rows say, which leaves nothing to cut.
fn are_whole_files(table: &Survey<'_>, durations: &Numbers) -> Result<bool> {
    let rows = durations.rows_where(|durations, row| durations.is_valid(row)).spread(PROBES)?;
    for &row in &rows {
        if lasts(table, row, durations.value(row)?, f64::MAX)? == Some(false) {
            return Ok(false);
        }
    }
    Ok(!rows.is_empty())
}
