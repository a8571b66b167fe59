//! Prefetches batches to the device on a second thread, while the previous step computes.

use std::ops::ControlFlow;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Instant;

use arrow::array::ArrayRef;
use wavefeed_feed::{Column, Feed, State};
use wavefeed_models::Batch;

use crate::data::Encoder;
use crate::{Device, Result, TimeSplit};

/// A batch on the device.
#[derive(Clone)]
pub(crate) struct Loaded {
    pub(crate) batch: Batch,
    /// The feed's `id` column, if it has one.
    pub(crate) ids: Option<ArrayRef>,
    /// The feed's position after this batch.
    pub(crate) position: State,
    /// When the feed delivered the batch.
    fed_at: Instant,
}

/// Passes each remaining batch of the epoch to `consume`, with the time spent waiting for that
/// batch. After a break, prefetching has left the feed a little past the last consumed batch.
pub(crate) fn for_each(
    feed: &mut Feed,
    encoder: &Encoder,
    device: &Device,
    mut consume: impl FnMut(Loaded, TimeSplit) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut asked_at = Instant::now();
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel::<Result<Loaded>>(1);
        scope.spawn(move || {
            let mut epoch = feed.epoch();
            while let Some(batch) = epoch.next() {
                let (fed_at, position) = (Instant::now(), epoch.feed().state());
                let loaded = batch.map_err(Into::into).and_then(|mut batch| {
                    let ids = match batch.take("id") {
                        Some(Column::Plain(ids)) => Some(ids),
                        _ => None,
                    };
                    Ok(Loaded { batch: encoder.encode(&mut batch, device)?, ids, position, fed_at })
                });
                if sender.send(loaded).is_err() {
                    break;
                }
            }
        });
        for loaded in receiver {
            let loaded = loaded?;
            let data_wait = loaded.fed_at.saturating_duration_since(asked_at);
            let upload = asked_at.elapsed().saturating_sub(data_wait);
            if consume(loaded, TimeSplit { data_wait, upload, ..TimeSplit::default() })?.is_break()
            {
                break;
            }
            asked_at = Instant::now();
        }
        Ok(())
    })
}
