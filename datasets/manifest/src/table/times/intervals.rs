//! Finds columns whose values look like segments, though their names alone do not say so.

use arrow::array::Array;
use itertools::{Itertools, izip};

use super::checks::PROBES;
use super::columns::free;
use super::names;
use super::survey::Survey;
use super::values::{Content, pairs, seconds};
use crate::error::{ManifestError, Result};
use crate::parted::{Numbers, Repeats};

/// How many numeric columns are compared, so that a table of features costs little.
const MAX_COLUMNS: usize = 64;

/// How far a segment's end may lie from its file's end and still be that end, in seconds.
const MARGIN: f64 = 0.5;

/// The columns that may hold each row's start and end. A column of pairs holds both.
pub(super) fn find<'a>(table: &'a Survey<'_>) -> Result<Option<[&'a str; 2]>> {
    for name in free(table).filter(|name| names::may_be_interval(name)) {
        if let Some([starts, ends]) = pairs(&table.columns[name])?
            && are_segments(table, &starts, &ends, true)?
        {
            return Ok(Some([name, name]));
        }
    }
    let numeric = free(table)
        .map(|name| (name, table.content(name)))
        .filter(|(_, content)| matches!(content, Content::Numbers | Content::Clock))
        .take(MAX_COLUMNS)
        .collect_vec();
    for (&(first, a), &(second, b)) in numeric.iter().cartesian_product(&numeric) {
        let are_clocks = first != second && a == Content::Clock && b == Content::Clock;
        if !are_clocks && !names::may_be_bounds(first, second) {
            continue;
        }
        let bounds = seconds(table, first).and_then(|starts| Ok((starts, seconds(table, second)?)));
        let (starts, ends) = match bounds {
            Err(ManifestError::Invalid { .. }) => continue,
            bounds => bounds?,
        };
        // Whole numbers may count lines or other things.
        let has_fractions = starts.zip(&ends).any(|(starts, ends)| {
            starts.iter().chain(&ends).flatten().any(|time| time.fract() != 0.0)
        })?;
        let may_be_seconds = are_clocks || has_fractions || first.eq_ignore_ascii_case("t1");
        if are_segments(table, &starts, &ends, may_be_seconds)? {
            return Ok(Some([first, second]));
        }
    }
    Ok(None)
}

/// Whether nearly all ends follow their starts, and either a file has several starts or each
/// sampled interval lies within its file and some are only a part of it.
fn are_segments(
    table: &Survey<'_>,
    starts: &Numbers,
    ends: &Numbers,
    may_be_seconds: bool,
) -> Result<bool> {
    let bounds = starts.zip(ends);
    let filled =
        bounds.rows_where(|(starts, ends), row| starts.is_valid(row) && ends.is_valid(row));
    let ordered = bounds.rows_where(|(starts, ends), row| {
        starts.is_valid(row)
            && ends.is_valid(row)
            && (0.0..ends.value(row)).contains(&starts.value(row))
    });
    let count = ordered.count()?;
    if count == 0 || count * 10 < filled.count()? * 9 {
        return Ok(false);
    }
    if has_file_with_several(table, starts)? {
        return Ok(true);
    }
    let mut is_part = false;
    for row in ordered.spread(PROBES)?.into_iter().filter(|_| may_be_seconds) {
        let Some(length) = table.recording_seconds(row)? else { continue };
        let (start, end) = (starts.value(row)?, ends.value(row)?);
        if end > length + MARGIN {
            return Ok(false);
        }
        is_part |= end - start < length - MARGIN.min(length / 10.0);
    }
    Ok(is_part)
}

/// Whether two rows have one path and different starts.
fn has_file_with_several(table: &Survey<'_>, starts: &Numbers) -> Result<bool> {
    let Ok(Some(paths)) = table.text("path") else { return Ok(false) };
    let repeats = Repeats::of(&paths)?;
    let mut seen = vec![None; repeats.len()];
    for part in paths.zip(starts).iter() {
        let (paths, starts) = part?;
        let row = |(path, start): (Option<&str>, Option<f64>)| repeats.index_of(path?).zip(start);
        let mut rows = izip!(&paths, &starts).filter_map(row);
        if rows.any(|(path, start)| *seen[path].get_or_insert(start) != start) {
            return Ok(true);
        }
    }
    Ok(false)
}
