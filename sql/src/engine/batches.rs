//! Cuts a stream of rows into batches of one size.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::error::Result;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use wavefeed_spool::Spool;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The same rows in batches of exactly `size`, except for the last.
///
/// Where batches end decides the order of a sort's ties and how a sum is rounded, so it must not
/// depend on how the rows were stored.
pub(crate) fn in_batches_of(
    size: usize,
    input: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let next = move |(mut input, mut rest): (Batches, Option<RecordBatch>)| async move {
        let (mut slices, mut missing) = (Vec::new(), size);
        while missing > 0 {
            if rest.is_none() {
                rest = input.try_next().await?;
            }
            let Some(batch) = rest.take() else { break };
            let count = missing.min(batch.num_rows());
            slices.extend((count > 0).then(|| batch.slice(0, count)));
            rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
            missing -= count;
        }
        let Some(first) = slices.first() else { return Ok(None) };
        Ok(Some((concat_batches(first.schema_ref(), &slices)?, (input, rest))))
    };
    stream::try_unfold((input.fuse().boxed(), None), next).fuse().boxed()
}

/// A spool's rows in batches of `size`.
pub(crate) fn of_spool(size: usize, rows: &Spool) -> Batches {
    in_batches_of(size, stream::iter(rows.parts()).err_into())
}
