//! Finds columns whose values look like segments, though their names alone do not say so.

use arrow::array::{Array, Float64Array};
use foldhash::HashMap;
use itertools::{Itertools, izip};

use super::checks::spread;
use super::columns::free;
use super::names;
use super::values::{Content, content, pairs, seconds};
use crate::error::Result;
use crate::table::{Table, headers};

/// How many numeric columns are compared, so that a table of features costs little.
const MAX_COLUMNS: usize = 64;

/// How far a segment's end may lie from its file's end and still be that end, in seconds.
const MARGIN: f64 = 0.5;

/// The columns that may hold each row's start and end. A column of pairs holds both.
pub(super) fn find(table: &Table) -> Result<Option<[&str; 2]>> {
    for name in free(table).filter(|name| names::may_be_interval(name)) {
        if let Some([starts, ends]) = pairs(table, name)
            && are_segments(table, &starts, &ends, true)?
        {
            return Ok(Some([name, name]));
        }
    }
    let numeric = free(table)
        .map(|name| (name, content(table, name)))
        .filter(|(_, content)| matches!(content, Content::Numbers | Content::Clock))
        .take(MAX_COLUMNS)
        .collect_vec();
    for (&(first, a), &(second, b)) in numeric.iter().cartesian_product(&numeric) {
        let are_clocks = first != second && a == Content::Clock && b == Content::Clock;
        if !are_clocks && !names::may_be_bounds(first, second) {
            continue;
        }
        let (Ok(starts), Ok(ends)) = (seconds(table, first), seconds(table, second)) else {
            continue;
        };
        // Whole numbers may count lines or other things.
        let has_fractions = starts.iter().chain(&ends).flatten().any(|time| time.fract() != 0.0);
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
    table: &Table,
    starts: &Float64Array,
    ends: &Float64Array,
    may_be_seconds: bool,
) -> Result<bool> {
    let mut rows =
        (0..table.rows).filter(|&row| starts.is_valid(row) && ends.is_valid(row)).collect_vec();
    let filled = rows.len();
    rows.retain(|&row| (0.0..ends.value(row)).contains(&starts.value(row)));
    if rows.is_empty() || rows.len() * 10 < filled * 9 {
        return Ok(false);
    }
    if let Some(paths) = table.text("path").ok().flatten() {
        let mut seen = HashMap::default();
        let mut rows = izip!(&paths, starts).filter_map(|(path, start)| path.zip(start));
        if rows.any(|(path, start)| *seen.entry(path).or_insert(start) != start) {
            return Ok(true);
        }
    }
    let mut is_part = false;
    for row in spread(&rows).filter(|_| may_be_seconds) {
        let Some(length) = headers::seconds(table, row)? else { continue };
        let margin = MARGIN.min(length / 10.0);
        if ends.value(row) > length + MARGIN {
            return Ok(false);
        }
        is_part |= ends.value(row) - starts.value(row) < length - margin;
    }
    Ok(is_part)
}
