//! Checks that keep a segment from being read as its whole recording, or from being cut twice.

use arrow::array::{Array, Float64Array};
use itertools::Itertools;
use rayon::prelude::*;

use super::columns::{Times, empty_start, free};
use super::intervals;
use super::names::{self, Resemblance};
use super::values::{Content, content};
use crate::columns::Role;
use crate::error::Result;
use crate::strings::may_repeat;
use crate::table::{Table, headers};
use crate::{Purpose, ReadContext};

/// How many files are opened to learn something about all rows.
const PROBES: usize = 8;

/// A few evenly spaced rows.
pub(super) fn spread(rows: &[usize]) -> impl Iterator<Item = usize> {
    rows.iter().copied().step_by(rows.len().div_ceil(PROBES).max(1))
}

/// Whether a row's file is as long as `seconds`; `None` if the file cannot be read.
fn lasts(table: &Table, row: usize, seconds: f64, most: f64) -> Result<Option<bool>> {
    // Stated lengths are rounded, and MP3 decoders differ in the padding that they trim.
    let tolerance = (0.005 + seconds / 10.0).min(0.5).min(most);
    Ok(headers::seconds(table, row)?.map(|own| (own - seconds).abs() <= tolerance))
}

/// Whether each sampled file is only as long as its segment, though the segment starts after zero.
/// Such a file cannot contain the segment: the file is the segment.
pub(super) fn is_already_cut(
    table: &Table,
    start: &Float64Array,
    lengths: &Float64Array,
) -> Result<bool> {
    let is_late = |&row: &usize| start.is_valid(row) && start.value(row) > 0.0;
    let rows = (0..table.rows).filter(is_late).filter(|&row| lengths.is_valid(row)).collect_vec();
    let mut is_cut = false;
    for row in spread(&rows) {
        match lasts(table, row, lengths.value(row), start.value(row) / 2.0)? {
            Some(false) => return Ok(false),
            Some(true) => is_cut = true,
            None => {}
        }
    }
    if !is_cut {
        return Ok(false);
    }
    // A row that starts at zero cannot show that its file is cut, but can show that it is not.
    let is_first = |&row: &usize| start.is_valid(row) && start.value(row) == 0.0;
    let rows = (0..table.rows).filter(is_first).filter(|&row| lengths.is_valid(row)).collect_vec();
    for row in spread(&rows) {
        if lasts(table, row, lengths.value(row), f64::MAX)? == Some(false) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Refuses a row that has a start and an empty end. An empty `duration` means the rest of the file.
pub(super) fn check_ends(table: &Table, times: &Times, is_nemo: bool) -> Result<()> {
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
        free(table).filter(is_length).find(|name| content(table, name) == Content::Empty)
    });
    let Some(name) = name else { return Ok(()) };
    let lacks_end = |&row: &usize| {
        start.seconds.is_valid(row) && lengths().all(|time| time.seconds.is_null(row))
    };
    let Some(row) = (0..table.rows).find(lacks_end) else { return Ok(()) };
    let problem = format!(
        "`{name}` is empty, so the segment has no end; fill it in (a workbook's formula needs a \
         saved value), or add --column none={name} to read every row to the end of its file"
    );
    Err(table.invalid_row(row, problem))
}

/// Refuses a row that has an end or a duration and no start, unless that is its whole file.
pub(super) fn check_starts(
    table: &Table,
    times: &Times,
    is_nemo: bool,
    context: &mut ReadContext,
) -> Result<()> {
    let start = times.start.as_ref();
    let name = start.map(|start| start.source.column.as_str()).or_else(|| empty_start(table));
    let duration = times.duration.as_ref().filter(|_| name.is_some() && !is_nemo);
    let lacks_start = |&row: &usize| start.is_none_or(|start| start.seconds.is_null(row));
    let length = |row| times.end.iter().chain(duration).find(|time| time.seconds.is_valid(row));

    let mut rows =
        (0..table.rows).filter(lacks_start).filter(|&row| length(row).is_some()).collect_vec();
    if start.is_none() {
        rows = spread(&rows).collect();
    }
    let check = |&row: &usize| {
        let Some(time) = length(row) else { return Ok(()) };
        if lasts(table, row, time.seconds.value(row), f64::MAX)? != Some(false) {
            return Ok(());
        }
        let column = &time.source.column;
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
    rows.par_iter().map(check).find_first(Result::is_err).unwrap_or(Ok(()))?;

    let whole = (0..table.rows).filter(lacks_start).find(|&row| length(row).is_none());
    if let Some(row) = whole.filter(|_| start.is_some() && !is_nemo) {
        context.warn(
            table.location(row),
            "it has no start though other rows do, so it is its whole file",
        );
    }
    Ok(())
}

/// Refuses a column that may hold the start or the length that the table otherwise lacks.
pub(super) fn check_unknown(table: &Table, times: &Times, context: &mut ReadContext) -> Result<()> {
    let has_length = times.end.iter().chain(&times.duration).any(|time| has_values(&time.seconds));
    if times.start.is_some() && has_length {
        return Ok(());
    }
    let holds_numbers =
        |name: &str| !matches!(content(table, name), Content::Empty | Content::Other);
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
        (None, None) => (like(Resemblance::Weak).filter(|_| repeats_paths(table)), "start"),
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

fn has_values(column: &Float64Array) -> bool {
    column.null_count() < column.len()
}

fn repeats_paths(table: &Table) -> bool {
    table.text("path").ok().flatten().is_some_and(|paths| may_repeat(&paths))
}

/// Whether the sampled files are as long as their rows say, which leaves nothing to cut.
fn are_whole_files(table: &Table, durations: &Float64Array) -> Result<bool> {
    let rows = (0..table.rows).filter(|&row| durations.is_valid(row)).collect_vec();
    for row in spread(&rows) {
        if lasts(table, row, durations.value(row), f64::MAX)? == Some(false) {
            return Ok(false);
        }
    }
    Ok(!rows.is_empty())
}
