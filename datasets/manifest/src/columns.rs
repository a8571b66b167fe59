//! The roles that a user gives to columns, as in `--column start=begin:ms`.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

/// What a column is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Path,
    Start,
    End,
    Duration,
    Text,
    Speaker,
    Language,
    Label,
    Split,
    Id,
    /// The column only passes through, whatever its name suggests.
    None,
}

impl Role {
    const ALL: [Self; 11] = [
        Self::Path,
        Self::Start,
        Self::End,
        Self::Duration,
        Self::Text,
        Self::Speaker,
        Self::Language,
        Self::Label,
        Self::Split,
        Self::Id,
        Self::None,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Start => "start",
            Self::End => "end",
            Self::Duration => "duration",
            Self::Text => "text",
            Self::Speaker => "speaker",
            Self::Language => "language",
            Self::Label => "label",
            Self::Split => "split",
            Self::Id => "id",
            Self::None => "none",
        }
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::Start | Self::End | Self::Duration)
    }
}

/// What a time column counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Seconds,
    Milliseconds,
    Centiseconds,
    Microseconds,
    Nanoseconds,
    Minutes,
    /// Samples at the recording's own rate.
    Samples,
}

impl Unit {
    /// Each unit's spellings. Messages and records use the first.
    const SPELLINGS: [(Self, &[&str]); 7] = [
        (Self::Seconds, &["s", "sec", "secs", "second", "seconds"]),
        (Self::Milliseconds, &["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"]),
        (Self::Centiseconds, &["cs", "centiseconds"]),
        (Self::Microseconds, &["us", "µs", "usec", "micros", "microseconds"]),
        (Self::Nanoseconds, &["ns", "nanos", "nanoseconds"]),
        (Self::Minutes, &["minutes"]),
        (Self::Samples, &["samples", "sample", "samp", "sampleindex", "sampleidx"]),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::SPELLINGS.iter().find(|(_, names)| names.contains(&name)).map(|(unit, _)| *unit)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::SPELLINGS.iter().find(|(unit, _)| *unit == self).map_or("", |(_, names)| names[0])
    }
}

/// A role for a column of the sources. It parses from `ROLE=NAME`, or `ROLE=NAME:UNIT` for a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ColumnRole {
    pub(crate) role: Role,
    pub(crate) column: String,
    pub(crate) unit: Option<Unit>,
}

/// The error for text that is not a [`ColumnRole`].
#[derive(Debug, thiserror::Error)]
#[error(
    "write ROLE=NAME, such as text=sentence or start=begin:ms; the roles are {roles}, and the units of a time are {units}",
    roles = Role::ALL.map(Role::name).join(", "),
    units = Unit::SPELLINGS.iter().map(|(_, names)| names[0]).join(", ")
)]
pub struct InvalidColumnRole;

impl FromStr for ColumnRole {
    type Err = InvalidColumnRole;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (role, column) = text.split_once('=').ok_or(InvalidColumnRole)?;
        let role = Role::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(role));
        let role = role.ok_or(InvalidColumnRole)?;
        // A name may have colons of its own, as `Start (mm:ss)` does.
        let (column, unit) = column
            .rsplit_once(':')
            .filter(|_| role.is_time())
            .and_then(|(column, unit)| Some((column, Some(Unit::named(unit)?))))
            .unwrap_or((column, None));
        if column.is_empty() {
            return Err(InvalidColumnRole);
        }
        Ok(Self { role, column: column.to_owned(), unit })
    }
}

impl fmt::Display for ColumnRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.role.name(), self.column)?;
        self.unit.iter().try_for_each(|unit| write!(f, ":{}", unit.name()))
    }
}
