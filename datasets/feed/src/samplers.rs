//! Makes the sampler for a feed's own order, or for that of a saved state.

use std::sync::Arc;

use crate::error::{FeedError, Result};
use crate::mixed::Mixed;
use crate::read_ahead::LargeReads;
use crate::sampler::{ExtentOrder, Extents, LayoutVersion, Order, Placement, Sampler};
use crate::selection::Selection;
use crate::{FeedOptions, Share, measures, placement};

/// What samplers need of a feed's rows, apart from their index.
#[derive(Debug)]
pub(crate) struct Samplers {
    mixed: Option<Mixed>,
    /// Present if the feed makes large reads.
    placement: Option<Arc<Placement>>,
}

impl Samplers {
    pub(crate) fn new(selection: &Selection, options: &FeedOptions) -> Result<Self> {
        let mix = selection.query.mix.as_ref().filter(|mix| !mix.shares.are_natural());
        let mixed = mix.map(|mix| Mixed::new(selection, mix, options)).transpose()?;
        let is_in_bucket = selection.query.versions().any(|version| version.store().is_remote());
        let placement = match options.makes_large_reads(is_in_bucket) {
            true => placement::scan(selection)?.map(Arc::new),
            false => None,
        };
        Ok(Self { mixed, placement })
    }

    pub(crate) fn shares(&self) -> &[Share] {
        self.mixed.as_ref().map_or(&[], |mixed| &mixed.shares)
    }

    /// The order of a feed that has loaded no state.
    pub(crate) fn own_order(&self, options: &FeedOptions, world_size: usize) -> Order {
        let extents = self.placement.as_ref().filter(|_| options.shuffle).map(|it| ExtentOrder {
            lanes: options.lanes(world_size),
            window_bytes: options.window_bytes(),
            placement: it.digest.clone(),
        });
        Order { version: LayoutVersion::V2, extents }
    }

    pub(crate) fn sampler(
        &self,
        selection: &Selection,
        options: &FeedOptions,
        order: Order,
    ) -> Result<Sampler> {
        let extents = order.extents.map(|order| self.extents(selection, order)).transpose()?;
        measures::sampler(selection, options, self.mixed.as_ref(), order.version, extents)
    }

    /// How a rank reads ahead in an epoch of this order, if it does.
    pub(crate) fn large_reads(
        &self,
        options: &FeedOptions,
        order: &Order,
        world_size: usize,
    ) -> Option<LargeReads> {
        let placement = Arc::clone(self.placement.as_ref()?);
        let (lanes, window_bytes) = match &order.extents {
            Some(extents) => (extents.lanes, extents.window_bytes),
            None => (1, options.window_bytes()),
        };
        Some(LargeReads { placement, window_bytes, windows: lanes.div_ceil(world_size) })
    }

    fn extents(&self, selection: &Selection, order: ExtentOrder) -> Result<Extents> {
        let placement = match &self.placement {
            Some(known) => Some(Arc::clone(known)),
            None => placement::scan(selection)?.map(Arc::new),
        };
        let digest = placement.as_ref().and_then(|placement| placement.digest.clone());
        match placement.filter(|_| digest == order.placement) {
            Some(placement) => Ok(Extents { order, placement }),
            None => Err(FeedError::State {
                setting: "order of payloads".into(),
                saved: order.placement.unwrap_or("the query's".into()),
                current: digest.unwrap_or("the query's".into()),
                remedy: "start a new epoch with set_epoch",
            }),
        }
    }
}
