//! Samples rows by hash, so that every run chooses the same rows.

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::Float64Type;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::tables::{copied, ids};

/// The indices of the `count` keys with the lowest hashes. A small sample is a prefix of a larger.
pub(crate) fn choose<K: AsRef<[u8]>>(keys: impl Iterator<Item = K>, count: usize) -> Vec<usize> {
    let mut hashed: Vec<_> = keys.map(|key| xxh3_64(key.as_ref())).zip(0..).collect();
    if count < hashed.len() {
        hashed.select_nth_unstable(count);
        hashed.truncate(count);
    }
    hashed.sort_unstable();
    hashed.into_iter().map(|(_, index)| index).collect()
}

/// Samples up to `clips` rows of `facts`.
pub(crate) fn of_facts(facts: &RecordBatch, clips: usize) -> Result<RecordBatch> {
    let rows = choose(ids(facts), clips).into_iter().map(|row| row as u64);
    copied(&take_record_batch(facts, &UInt64Array::from_iter_values(rows))?)
}

/// The first `clips` rows of a sample, or fewer if those already hold `seconds` of audio.
pub(crate) fn head(sample: &RecordBatch, clips: usize, seconds: f64) -> RecordBatch {
    let (mut rows, mut taken) = (0, 0.0);
    for length in sample["seconds"].as_primitive::<Float64Type>().iter().take(clips) {
        if taken >= seconds {
            break;
        }
        rows += 1;
        taken += length.unwrap_or(0.0);
    }
    sample.slice(0, rows)
}
