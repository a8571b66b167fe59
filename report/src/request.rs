//! The options of a report.

use std::str::FromStr;

use wavefeed_sql::{FeedSpec, Scope};

/// What a report is to show.
#[derive(Clone, Debug)]
pub struct ReportRequest {
    /// The page's heading.
    pub title: String,
    /// The rows to describe, and an extra column to group their hours by.
    pub scope: Scope,
    /// A feed whose rows are shown before and after its query.
    pub feed: Option<FeedSpec>,
    /// How many clips are shown and played.
    pub samples: usize,
    /// How many clips are decoded in search of silent, clipped and unreadable ones.
    pub inspect: Inspect,
}

/// How many clips to decode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inspect {
    /// Up to 5,000 clips and five hours of audio, which takes a few seconds.
    #[default]
    Sample,
    /// Up to this many, however long they are.
    Clips(usize),
}

impl Inspect {
    /// The limits on clips and on seconds of audio.
    pub(crate) fn limits(self) -> (usize, f64) {
        match self {
            Self::Sample => (5000, 5.0 * 3600.0),
            Self::Clips(clips) => (clips, f64::INFINITY),
        }
    }
}

impl FromStr for Inspect {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::Clips(usize::MAX)),
            _ => text.parse().map(Self::Clips).map_err(|_| "give a number of clips, or `all`"),
        }
    }
}
