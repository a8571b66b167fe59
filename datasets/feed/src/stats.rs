//! A feed's timing statistics.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::Share;
use crate::error::Result;

/// A feed's counts and timings. All times except `waited` are summed over the feed's threads, and
/// include prefetched batches. Times serialise as seconds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats {
    /// Batches delivered.
    pub batches: u64,
    /// Rows delivered.
    pub rows: u64,
    /// Time that the consumer waited for a batch.
    #[serde(serialize_with = "seconds")]
    pub waited: Duration,
    /// Time spent reading stored values into batches. A function's own reads count as its time.
    #[serde(serialize_with = "seconds")]
    pub reading: Duration,
    /// Time spent padding and copying.
    #[serde(serialize_with = "seconds")]
    pub collating: Duration,
    /// Time in each SQL function, the costliest first.
    #[serde(serialize_with = "seconds_by_name")]
    pub functions: Vec<(String, Duration)>,
    /// Each dataset's part in an epoch, for a mix with weights or a temperature.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<Share>,
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

fn seconds_by_name<S: Serializer>(
    times: &[(String, Duration)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(times.iter().map(|(name, time)| (name, time.as_secs_f64())))
}
