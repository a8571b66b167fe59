//! Cuts each row's audio to the segment that the table's time columns give.

mod checks;
mod columns;
mod intervals;
mod names;
mod survey;
mod values;

use itertools::Itertools;
use wavefeed_tensor::AudioRef;

use self::columns::{TOLERANCE, Time, Times};
use self::names::Resemblance;
use self::survey::Survey;
pub(crate) use self::values::{between, parse_seconds, seconds};
use super::{Table, given, references};
use crate::columns::Role;
use crate::error::Result;
use crate::parted::Numbers;
use crate::{Purpose, ReadContext};

/// Whether a column's name is that of a start, an end or a duration.
pub(crate) fn names_time(name: &str) -> bool {
    names::parse(name).is_some()
}

/// Whether a column's name is that of a time, alone or beside the segment's other bound.
pub(super) fn may_bound_segment(name: &str) -> bool {
    names_time(name) || names::parse_paired(name).is_some()
}

/// Whether a name is `start`, `end` or another of the plainest names of a time.
pub(super) fn is_plain_name(name: &str) -> bool {
    columns::is_plain(name)
}

/// Sets the columns `start` and `duration`, and applies them to the reference columns in `cut`.
///
/// A duration without a start is only metadata and does not trim the audio, except in NeMo. A
/// start that the user has named cuts every reference column, even of audio that seems to be cut.
pub(crate) fn apply_times(
    table: &mut Table,
    cut: &[String],
    context: &mut ReadContext,
) -> Result<()> {
    given::assign(table, context)?;
    let is_given = table.roles.given(Role::Start).is_some();
    let is_nemo =
        !table.roles.is_cut && (table.has("audio_filepath") || table.has("audio_filename"));
    let is_reference = |name: &&String| AudioRef::is_type(table.columns[*name].data_type());
    let cut = match is_given {
        true => table.columns.keys().filter(is_reference).cloned().collect_vec(),
        false if cut.is_empty() && !table.roles.is_cut => return times_to_seconds(table),
        false => cut.to_vec(),
    };
    table.roles.is_cut &= !is_given;
    let survey = Survey::of(table)?;
    let (mut times, is_cut) = match table.roles.is_cut || !is_given && ignores_start(table) {
        true => (columns::duration_only(&survey)?, table.roles.is_cut),
        false => detect(&survey, is_nemo, context)?,
    };
    table.roles.is_cut = is_cut;
    if let Some(Time { seconds, .. }) = times.duration.as_mut().filter(|_| is_nemo) {
        *seconds = seconds.map(|part| part.unary_opt(|it| (it != 0.0).then_some(it)));
    }
    let duration = lengths(&times);
    warn_of_mismatch(table, &times, duration.as_ref(), context)?;

    let start = times.start.as_ref().map(|start| start.seconds.clone());
    let length = match (&start, &duration) {
        (_, Some(duration)) if is_nemo => Some(duration.clone()),
        (Some(start), Some(duration)) => Some(start.combine(duration, Option::and)),
        _ => None,
    };
    for name in &cut {
        for (field, values) in [("start", &start), ("duration", &length)] {
            if let Some(values) = values {
                table.set(name, references::with(&table.columns[name], field, values.clone()));
            }
        }
    }
    if let Some(start) = start.or_else(|| table.has("start").then(|| Numbers::nulls(&table.parts)))
    {
        columns::set(table, "start", times.start.as_ref(), start)?;
    }
    if let Some(duration) = duration {
        columns::set(table, "duration", times.duration.as_ref(), duration)?;
    }
    if times.start.is_some() {
        let used = [times.start, times.end.or(times.duration)];
        table.roles.used.extend(used.into_iter().flatten().map(|time| time.source));
    }
    Ok(())
}

/// Detects and checks the time columns, and drops those that only say where a clip came from. Also
/// returns whether they do.
fn detect(table: &Survey<'_>, is_nemo: bool, context: &mut ReadContext) -> Result<(Times, bool)> {
    let times = columns::detect(table, is_nemo)?;
    if let Some((start, lengths)) = times.start.as_ref().zip(lengths(&times))
        && table.roles.given(Role::Start).is_none()
        && !(is_nemo && start.source.column == "offset")
        && checks::is_already_cut(table, &start.seconds, &lengths)?
    {
        return Ok((columns::duration_only(table)?, true));
    }
    checks::check_unknown(table, &times, context)?;
    checks::check_starts(table, &times, is_nemo, context)?;
    if context.purpose == Purpose::Manifest {
        checks::check_ends(table, &times, is_nemo)?;
    }
    Ok((times, false))
}

/// Whether the user has said that the table's only start has no role. Its end then has none either.
fn ignores_start(table: &Table) -> bool {
    let is_start = |name: &str| names::parse(name).is_some_and(|time| time.role == Role::Start);
    let mut ignored = table.roles.all_given().filter(|given| given.role == Role::None);
    ignored.any(|given| {
        let name = given.column.trim_start_matches("original_");
        is_start(name) || names::resemblance(name) == Some(Resemblance::Start)
    }) && !columns::free(table).any(is_start)
}

/// End minus start for each row, or the stated duration if the row lacks either.
fn lengths(times: &Times) -> Option<Numbers> {
    let stated = times.duration.as_ref().map(|duration| duration.seconds.clone());
    let Some((start, end)) = times.start.as_ref().zip(times.end.as_ref()) else { return stated };
    let lengths = start.seconds.combine(&end.seconds, |start, end| Some(between(start?, end?)));
    Some(match stated {
        Some(stated) => lengths.combine(&stated, Option::or),
        None => lengths,
    })
}

fn warn_of_mismatch(
    table: &Table,
    times: &Times,
    lengths: Option<&Numbers>,
    context: &mut ReadContext,
) -> Result<()> {
    let stated = times.duration.as_ref().filter(|_| times.end.is_some());
    let Some((stated, lengths)) = stated.zip(lengths) else { return Ok(()) };
    let differences = lengths.combine(&stated.seconds, |length, stated| Some(length? - stated?));
    if let Some(row) = differences.position(|difference| difference.abs() > TOLERANCE)? {
        let name = &stated.source.column;
        context.warn(
            table.location(row),
            format_args!("`{name}` is not the time from start to end, which is used instead"),
        );
    }
    Ok(())
}

/// Converts the columns `start` and `duration` to seconds as `Float64`.
pub(crate) fn times_to_seconds(table: &mut Table) -> Result<()> {
    for name in ["start", "duration"] {
        if table.has(name) {
            table.set(name, seconds(table, name)?);
        }
    }
    Ok(())
}
