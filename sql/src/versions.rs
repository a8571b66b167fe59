//! The table `versions`.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray, UInt64Array,
};
use wavefeed_store::{Summary, Version};

use crate::error::Result;

/// A row for each version.
pub(crate) fn versions_table(versions: &[Version]) -> Result<RecordBatch> {
    let summaries = || versions.iter().map(|version| &version.record.summary);
    let count = |get: fn(&Summary) -> u64| {
        Arc::new(summaries().map(get).collect::<UInt64Array>()) as ArrayRef
    };
    let hours = |get: fn(&Summary) -> f64| {
        Arc::new(summaries().map(|summary| get(summary) / 3600.0).collect::<Float64Array>())
            as ArrayRef
    };
    let text = |get: fn(&Version) -> Option<String>| {
        Arc::new(versions.iter().map(get).collect::<StringArray>()) as ArrayRef
    };
    let times = TimestampMillisecondArray::from_iter_values(
        versions.iter().map(|version| version.time.timestamp_millis()),
    );
    Ok(RecordBatch::try_from_iter([
        (
            "version",
            Arc::new(versions.iter().map(|version| version.number).collect::<UInt64Array>())
                as ArrayRef,
        ),
        ("time", Arc::new(times.with_timezone_utc())),
        ("action", text(|version| Some(version.record.action.clone()))),
        ("tags", text(|version| Some(version.tags.join(", ")))),
        ("recipe", text(|version| version.record.origin.recipe.clone())),
        ("rows", count(|summary| summary.rows)),
        ("rows_added", count(|summary| summary.rows_added)),
        ("rows_removed", count(|summary| summary.rows_removed)),
        ("rejected", count(|summary| summary.rejected)),
        ("hours", hours(|summary| summary.seconds)),
        ("hours_added", hours(|summary| summary.seconds_added)),
        ("hours_removed", hours(|summary| summary.seconds_removed)),
        ("bytes", count(|summary| summary.bytes)),
        (
            "seed",
            Arc::new(
                versions.iter().map(|version| version.record.origin.seed).collect::<UInt64Array>(),
            ),
        ),
        ("sql", text(|version| Some(version.record.origin.sql.clone()))),
    ])?)
}
