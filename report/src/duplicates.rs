//! Finds the few rows that have the same audio as another, so that no query need sort all rows.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::UInt64Type;
use foldhash::HashSet;
use rayon::prelude::*;
use wavefeed_spool::{Spool, SpoolWriter};

use crate::error::Result;
use crate::inspection::Inspection;
use crate::tables::copied;

/// The `id`, `split` and `content` of the facts whose `content` is not unique. The hashes of the
/// samples that `decoded` has seen count in place of their references' hashes.
pub(crate) fn repeated(facts: &Spool, decoded: Option<&Inspection>) -> Result<Spool> {
    let read = |columns: &Spool| {
        columns.parts().map(move |part| match decoded {
            Some(inspection) => inspection.with_sample_hashes(&part?),
            None => Ok(part?),
        })
    };
    let mut hashes = Vec::with_capacity(facts.rows());
    for part in read(&facts.select(&["content"])?) {
        hashes.extend(part?["content"].as_primitive::<UInt64Type>().iter().flatten());
    }
    hashes.par_sort_unstable();
    let sets = hashes.chunk_by(u64::eq).filter(|set| set.len() > 1);
    let repeated: HashSet<_> = sets.map(|set| set[0]).collect();

    let keep = |part: Result<RecordBatch>| {
        let part = part?;
        let hashes = part["content"].as_primitive::<UInt64Type>();
        let is_repeated = BooleanArray::from_unary(hashes, |hash| repeated.contains(&hash));
        copied(&filter_record_batch(&part, &is_repeated)?)
    };
    let columns = facts.select(&["id", "split", "content"])?;
    SpoolWriter::write_all(Arc::clone(columns.schema()), read(&columns).map(keep))
}
