//! Chooses the columns that hold each row's start, end and duration.

use arrow::array::{Array, Float64Array};
use itertools::{Itertools, izip};

use super::names::{self, TimeName};
use super::survey::Survey;
use super::values::{Content, pairs, seconds};
use crate::columns::{ColumnRole, Role, Unit};
use crate::error::Result;
use crate::parted::Numbers;
use crate::table::{Table, headers};

/// Names that always mean a time, so that any other value in such a column is an error.
const PLAIN: &[&str] = &["start", "onset", "offset", "end", "stop", "duration"];

/// How far two columns may differ and still give the same time, since each is rounded.
pub(super) const TOLERANCE: f64 = 0.02;

/// A time column, and its values in seconds.
pub(super) struct Time {
    pub(super) source: ColumnRole,
    pub(super) seconds: Numbers,
}

#[derive(Default)]
pub(super) struct Times {
    pub(super) start: Option<Time>,
    pub(super) end: Option<Time>,
    pub(super) duration: Option<Time>,
}

pub(super) fn is_plain(name: &str) -> bool {
    PLAIN.contains(&name)
}

/// The columns that the user has not given a role.
pub(super) fn free(table: &Table) -> impl Iterator<Item = &str> {
    let names = table.columns.keys().map(String::as_str);
    names.filter(|name| table.roles.all_given().all(|given| given.column != *name))
}

/// A start column that has no values.
pub(super) fn empty_start<'a>(table: &'a Survey<'_>) -> Option<&'a str> {
    let is_start = |name: &&str| names::parse(name).is_some_and(|time| time.role == Role::Start);
    free(table).filter(is_start).find(|name| table.content(name) == Content::Empty)
}

/// The user's column for a role, or else the column `duration`, for audio that is already cut.
pub(super) fn duration_only(table: &Survey<'_>) -> Result<Times> {
    let plain = free(table).filter(|name| *name == "duration");
    Ok(Times { duration: choose(table, Role::Duration, plain.collect())?, ..Times::default() })
}

pub(super) fn detect(table: &Survey<'_>, is_nemo: bool) -> Result<Times> {
    let holds_times = |name: &str| match table.content(name) {
        Content::Empty => false,
        Content::Other => is_plain(name),
        _ => true,
    };
    let mut named: Vec<(&str, TimeName)> = free(table)
        .filter_map(|name| Some((name, names::parse(name)?)))
        .filter(|(name, _)| holds_times(name))
        .collect();
    // In event detection lists, `onset` is paired with an `offset` that means the end time.
    let given_start = table.roles.given(Role::Start).and_then(|given| names::parse(&given.column));
    if named.iter().map(|(_, time)| time).chain(&given_start).any(|time| time.word == "onset") {
        for (_, time) in named.iter_mut().filter(|(_, time)| time.word == "offset") {
            time.role = Role::End;
        }
    }
    let with_role = |role| {
        named.iter().filter(|(_, time)| time.role == role).map(|(name, _)| *name).collect_vec()
    };
    let (mut starts, mut ends) = (with_role(Role::Start), with_role(Role::End));
    let mut durations = with_role(Role::Duration);
    let has_duration = durations.contains(&"duration");
    // NeMo cuts by `offset` and `duration`. Other times are left from the recording's history.
    if is_nemo && starts.contains(&"offset") && table.roles.given(Role::Start).is_none() {
        if has_duration || !agree_with_offset(table, &starts)? {
            ends.clear();
        }
        starts = vec!["offset"];
    }
    let is_given = |role| table.roles.given(role).is_some();
    let has_end = !ends.is_empty() || is_given(Role::End);
    let has_length = has_end || has_duration || is_given(Role::Duration);
    let paired_ends = paired(table, Role::End);
    if starts.is_empty() && !is_given(Role::Start) {
        if has_end || !paired_ends.is_empty() {
            starts = paired(table, Role::Start);
        }
        if !has_end && !starts.is_empty() {
            ends = paired_ends;
        }
    } else if !has_length && durations.is_empty() {
        ends = paired_ends;
    }
    let start = choose(table, Role::Start, starts)?;
    if start.is_none() {
        ends.retain(|name| matches!(table.content(name), Content::Numbers | Content::Clock));
    }
    let end = choose(table, Role::End, ends)?;
    // A name such as `length` may describe the whole file or the text, so it is the last resort.
    let has_start = start.is_some() || empty_start(table).is_some();
    if has_duration || !has_start || end.is_some() {
        durations.retain(|name| *name == "duration");
    }
    let mut duration = choose(table, Role::Duration, durations)?;
    if duration.is_none() {
        duration = duration_only(table)?.duration;
    }
    if let Some(start) = &start {
        end.iter().chain(&duration).try_for_each(|length| check_unit(table, start, length))?;
    }
    Ok(Times { start, end, duration })
}

/// The columns that hold a time if the segment's other bound is there too.
fn paired<'a>(table: &'a Survey<'_>, role: Role) -> Vec<&'a str> {
    // Beside `ymin`, `xmin` is the edge of a box in a picture.
    let has_boxes = free(table).any(|name| name.eq_ignore_ascii_case("ymin"));
    let fits = |time: TimeName| time.role == role && !(has_boxes && time.word.starts_with('x'));
    free(table)
        .filter(|name| names::parse_paired(name).is_some_and(fits))
        .filter(|name| matches!(table.content(name), Content::Numbers | Content::Clock))
        .collect()
}

/// Whether all starts equal NeMo's `offset`, which shows that an end is on the same timeline.
fn agree_with_offset(table: &Survey<'_>, starts: &[&str]) -> Result<bool> {
    for name in starts.iter().filter(|name| **name != "offset") {
        if !matches!(table.content(name), Content::Numbers | Content::Clock) {
            return Ok(false);
        }
        let other = read(table, source(Role::Start, name))?;
        if first_difference(&seconds(table, "offset")?, &other.seconds)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The first row in which `others` has a time that `times` does not have.
fn first_difference(times: &Numbers, others: &Numbers) -> Result<Option<usize>> {
    let differs = |(times, others): &(Float64Array, Float64Array), row| {
        others.is_valid(row)
            && (times.is_null(row) || (times.value(row) - others.value(row)).abs() > TOLERANCE)
    };
    times.zip(others).rows_where(differs).first()
}

fn unit_of(name: &str) -> Option<Unit> {
    names::parse(name).or_else(|| names::parse_paired(name))?.unit
}

fn source(role: Role, name: &str) -> ColumnRole {
    ColumnRole { role, column: name.to_owned(), unit: unit_of(name) }
}

/// The user's column for a role, or else the best of the candidates, which must agree.
fn choose(table: &Survey<'_>, role: Role, mut candidates: Vec<&str>) -> Result<Option<Time>> {
    if let Some(given) = table.roles.given(role) {
        let unit = given.unit.or_else(|| unit_of(&given.column));
        return read(table, ColumnRole { unit, ..given.clone() }).map(Some);
    }
    // Samples come last, because converting them opens every recording.
    candidates.sort_by_key(|name| (!is_plain(name), unit_of(name)));
    let Some((best, others)) = candidates.split_first() else { return Ok(None) };
    let time = read(table, source(role, best))?;
    check_thousands(table, &time.source)?;
    let is_comparable = |name: &&&str| {
        unit_of(name) != Some(Unit::Samples)
            && matches!(table.content(name), Content::Numbers | Content::Clock)
    };
    for other in others.iter().filter(is_comparable) {
        if let Some(row) =
            first_difference(&time.seconds, &read(table, source(role, other))?.seconds)?
        {
            let role = role.name();
            let problem = format!(
                "`{best}` and `{other}` give different times for the {role}; \
                 choose one, as in --column {role}={best}"
            );
            return Err(table.invalid_row(row, problem));
        }
    }
    Ok(Some(time))
}

/// Refuses `end` or `length` beside `start_ms`, since either unit could be meant.
fn check_unit(table: &Survey<'_>, start: &Time, length: &Time) -> Result<()> {
    let ColumnRole { role, column, unit } = &length.source;
    match start.source.unit.filter(|unit| *unit != Unit::Seconds) {
        Some(start_unit)
            if unit.is_none()
                && column != "duration"
                && has_plain_numbers(table, column, &length.seconds)? =>
        {
            let (role, unit) = (role.name(), start_unit.name());
            Err(table.invalid(format_args!(
                "`{}` counts {unit}, and `{column}` has no unit; \
                 add --column {role}={column}:{unit} or --column {role}={column}:s",
                start.source.column
            )))
        }
        _ => Ok(()),
    }
}

/// Whether a column gives any of these times as a number, and not as a clock time.
fn has_plain_numbers(table: &Survey<'_>, column: &str, times: &Numbers) -> Result<bool> {
    times.zip(&table.clock_rows(column)).any(|(times, is_clock)| {
        izip!(&times, is_clock).any(|(time, is_clock)| time.is_some() && !is_clock)
    })
}

/// Refuses milliseconds or samples that are all written like `1.500`, which may mean 1500.
fn check_thousands(table: &Survey<'_>, source: &ColumnRole) -> Result<()> {
    let ColumnRole { column, unit: Some(unit @ (Unit::Milliseconds | Unit::Samples)), .. } = source
    else {
        return Ok(());
    };
    let numbers = seconds(table, column)?;
    if table.content(column) != Content::Numbers || numbers.position(|it| it >= 1000.0)?.is_some() {
        return Ok(());
    }
    match numbers.position(|number| number.fract() != 0.0)? {
        None => Ok(()),
        Some(row) => Err(table.invalid_row(
            row,
            format_args!(
                "`{column}` is {} {}, and its point may separate thousands; write whole numbers, \
                 or confirm it with --column {source}",
                numbers.value(row)?,
                unit.name()
            ),
        )),
    }
}

fn read(table: &Survey<'_>, mut source: ColumnRole) -> Result<Time> {
    let numbers = match (pairs(&table.columns[&source.column])?, source.role) {
        (Some([starts, _]), Role::Start) => starts,
        (Some([_, ends]), Role::End) => ends,
        _ => seconds(table, &source.column)?,
    };
    let is_clock = table.clock_rows(&source.column);
    let has_clocks = is_clock.any(|rows| rows.contains(&true))?;
    if has_clocks && !has_plain_numbers(table, &source.column, &numbers)? {
        source.unit = None;
    }
    let scaled = |scale: fn(f64) -> f64| numbers.map(move |numbers| numbers.unary(scale));
    let mut seconds: Numbers = match source.unit.unwrap_or(Unit::Seconds) {
        Unit::Seconds => numbers.clone(),
        Unit::Centiseconds => scaled(|number| number / 1e2),
        Unit::Milliseconds => scaled(|number| number / 1e3),
        Unit::Microseconds => scaled(|number| number / 1e6),
        Unit::Nanoseconds => scaled(|number| number / 1e9),
        Unit::Minutes => scaled(|number| number * 60.0),
        Unit::Samples => {
            numbers.combine(&headers::rates(table, &numbers)?, |count, rate| Some(count? / rate?))
        }
    };
    if has_clocks {
        seconds = is_clock.zip(&numbers.zip(&seconds)).map(|(is_clock, (clocks, scaled))| {
            let rows = izip!(is_clock, &clocks, &scaled);
            rows.map(|(is_clock, clock, scaled)| if is_clock { clock } else { scaled }).collect()
        });
    }
    Ok(Time { source, seconds })
}

/// Sets a standard column. A column of that name that is not the time's source is renamed.
pub(super) fn set(
    table: &mut Table,
    name: &str,
    time: Option<&Time>,
    seconds: Numbers,
) -> Result<()> {
    let is_source = time.is_some_and(|time| time.source.column == name);
    if !is_source && table.get(name).map_or(Ok(false), |other| other.has_values())? {
        table.set_aside(name);
    }
    table.set(name, seconds);
    Ok(())
}
