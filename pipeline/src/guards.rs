//! Keeps an unmounted disk or a wrong manifest from emptying a dataset.

use std::str::FromStr;

use wavefeed_sql::printable;
use wavefeed_store::{Reject, Snapshot};

use crate::error::{BuildError, Result};

/// How many rows may fail before a build commits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MaxRejects {
    /// 5% or ten rows, whichever is more, but never all rows.
    #[default]
    Usual,
    /// This many rows.
    Count(usize),
    /// This percentage of the rows.
    Percent(f64),
}

impl MaxRejects {
    pub(crate) fn allows(self, rejected: usize, rows: usize) -> bool {
        match self {
            Self::Usual => {
                rejected == 0 || (rejected < rows && (rejected <= 10 || rejected * 20 <= rows))
            }
            Self::Count(count) => rejected <= count,
            Self::Percent(percent) => rejected as f64 * 100.0 <= percent * rows as f64,
        }
    }

    pub(crate) fn check(self, rejects: &[Reject], rows: usize) -> Result<()> {
        if self.allows(rejects.len(), rows) {
            return Ok(());
        }
        let example = |reject: &Reject| {
            format!("\n  {}: {}", printable(&reject.id), printable(&reject.reason))
        };
        let examples = rejects.iter().take(5).map(example).collect();
        Err(BuildError::TooManyRejects { rejected: rejects.len(), rows, examples })
    }
}

impl FromStr for MaxRejects {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.trim().strip_suffix('%') {
            Some(percent) => percent
                .parse()
                .ok()
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        };
        parsed.ok_or("give a count of rows, such as 100, or a percentage, such as 10%")
    }
}

pub(crate) fn check_shrink(latest: Option<&Snapshot>, after: u64) -> Result<()> {
    match latest.map_or(0, |latest| latest.record().summary.rows) {
        before if after * 2 < before => Err(BuildError::Shrinks { before, after }),
        0 if after == 0 => Err(BuildError::Recipe(
            "the recipe gives no rows; try its WHERE with `wavefeed sql SOURCE`".into(),
        )),
        _ => Ok(()),
    }
}
