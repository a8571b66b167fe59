//! The result of a query that looks for problems.

use arrow::array::AsArray;
use arrow::compute::sum;
use arrow::datatypes::Int64Type;
use serde::Serialize;
use wavefeed_sql::{Session, Statistic};

use crate::error::Result;
use crate::json::{JsonRow, json_rows};

/// The rows of a list that the page shows.
pub(crate) const LISTED: usize = 10;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Findings {
    /// The number of result rows.
    count: usize,
    /// The sum of the column `clips`, or `count` if there is no such column.
    clips: u64,
    /// The first [`LISTED`] rows.
    pub(crate) first: Vec<JsonRow>,
}

impl Findings {
    /// Runs the query, and holds only its first rows.
    pub(crate) fn of(session: &mut Session, statistic: Statistic) -> Result<Self> {
        let mut findings = Self::default();
        for found in session.sql(statistic.sql)? {
            let found = found?;
            let (count, room) = (found.num_rows(), LISTED - findings.first.len());
            let clips = found.column_by_name("clips");
            let clips = clips.and_then(|clips| clips.as_primitive_opt::<Int64Type>());
            findings.count += count;
            findings.clips += clips.and_then(sum).map_or(count as u64, |clips| clips as u64);
            findings.first.extend(json_rows(&found.slice(0, count.min(room)))?);
        }
        Ok(findings)
    }

    /// The same first rows, as those of `count` clips.
    pub(crate) fn among(self, count: usize) -> Self {
        Self { count, clips: count as u64, ..self }
    }
}
