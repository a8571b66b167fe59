//! A feed's options.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wavefeed_files::is_remote;
use wavefeed_tensor::DiskCache;

use crate::error::{Result, refuse};
use crate::ranks::local_ranks;

pub(crate) const MAX_LANES: usize = 1 << 16;

/// How to handle the end of an epoch when too few batches remain to give every rank one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tail {
    /// Every row appears once, and the last batches are split so that all ranks take the same
    /// number of steps. The default.
    Even,
    /// Every row appears once, and some ranks may take one extra step.
    Keep,
    /// Batches from the start of the epoch are repeated until all ranks have equal steps.
    Repeat,
    /// A short last batch is dropped, and so are the batches of an incomplete last step.
    Drop,
}

/// How a feed orders and groups rows. Give one of `batch_size` and `batch_seconds`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FeedOptions {
    /// Rows in a batch.
    pub batch_size: Option<usize>,
    /// The limit on rows × longest row in a batch, in seconds. Similar lengths are batched
    /// together.
    pub batch_seconds: Option<f64>,
    /// SQL for a row's seconds under `batch_seconds`; by default a bound derived from the query.
    pub length: Option<String>,
    /// The most rows in a batch under `batch_seconds`.
    pub max_batch_size: Option<usize>,
    /// Whether each epoch has its own order. True by default.
    pub shuffle: bool,
    /// Shuffles runs of this many neighbouring rows in place of single rows, for long reads from a
    /// slow disk. It needs `batch_size`.
    pub block_size: Option<usize>,
    /// Whether rows are fetched in extents of some megabytes, and shuffled within windows of many
    /// extents. By default they are if a dataset is in a bucket.
    pub large_reads: Option<bool>,
    /// With large reads, the size of a window; by default 256 MiB.
    pub window_bytes: Option<u64>,
    /// With large reads, how many windows an epoch draws from at a time; by default 8, or the
    /// world size if that is more.
    pub lanes: Option<usize>,
    /// Seeds the shuffle and every random draw.
    pub seed: u64,
    /// How to handle the end of an epoch.
    pub tail: Option<Tail>,
    /// This process's rank; by default `RANK` from the environment, or 0.
    pub rank: Option<usize>,
    /// How many processes share each epoch; by default `WORLD_SIZE` from the environment, or 1.
    pub world_size: Option<usize>,
    /// SQL for a row's relative sampling weight.
    pub weight: Option<String>,
    /// Rows in an epoch, over all ranks; by default as many as the query selects.
    pub epoch_size: Option<usize>,
    /// SQL for a row's group. A batch then holds `per_group` rows of each of several groups.
    pub group_by: Option<String>,
    /// Rows of each group in a batch. They are adjacent.
    pub per_group: Option<usize>,
    /// The value that short rows are padded with; by default each tensor's value for silence.
    pub pad_value: Option<f32>,
    /// Threads that build batches, at most 1,024; by default the cores per local rank, up to 16.
    pub threads: Option<usize>,
    /// A local folder that caches reads from a bucket. Feeds and processes can share it.
    pub cache_dir: Option<PathBuf>,
    /// The cache's size limit; by default 10 GiB.
    pub cache_bytes: Option<u64>,
}

impl Default for FeedOptions {
    fn default() -> Self {
        Self {
            batch_size: None,
            batch_seconds: None,
            length: None,
            max_batch_size: None,
            shuffle: true,
            block_size: None,
            large_reads: None,
            window_bytes: None,
            lanes: None,
            seed: 0,
            tail: None,
            rank: None,
            world_size: None,
            weight: None,
            epoch_size: None,
            group_by: None,
            per_group: None,
            pad_value: None,
            threads: None,
            cache_dir: None,
            cache_bytes: None,
        }
    }
}

impl FeedOptions {
    /// Refuses options that would otherwise be ignored.
    pub(crate) fn check(&self) -> Result<()> {
        let counts = [
            ("batch_size", self.batch_size),
            ("max_batch_size", self.max_batch_size),
            ("block_size", self.block_size),
            ("epoch_size", self.epoch_size),
            ("per_group", self.per_group),
        ];
        if let Some((name, _)) = counts
            .iter()
            .find(|(_, count)| count.is_some_and(|count| !(1..=1_000_000_000).contains(&count)))
        {
            return refuse(format!("{name} must be from 1 to 1,000,000,000"));
        }
        if self.batch_seconds.is_none() && (self.length.is_some() || self.max_batch_size.is_some())
        {
            return refuse(
                "length and max_batch_size refine batch_seconds; give that in place of batch_size",
            );
        }
        let keeps_runs = self.shuffle && self.batch_size.is_some() && self.group_by.is_none();
        if self.block_size.is_some() && !keeps_runs {
            return refuse(
                "block_size needs batch_size and shuffle, and cannot be combined with group_by; for a slow disk, try large_reads",
            );
        }
        self.check_large_reads()?;
        if self.group_by.is_some() != self.per_group.is_some() {
            return refuse("give group_by and per_group together");
        }
        if self.group_by.is_some() && self.weight.is_some() {
            return refuse("weight and group_by cannot be combined");
        }
        match (self.batch_size, self.batch_seconds) {
            (Some(size), None) => match self.per_group {
                Some(per_group) if !size.is_multiple_of(per_group) => refuse(format!(
                    "batch_size is {size}, but must be a multiple of per_group, which is {per_group}"
                )),
                _ => Ok(()),
            },
            (None, Some(_)) if self.group_by.is_some() => {
                refuse("group_by needs batch_size, not batch_seconds")
            }
            (None, Some(budget)) if budget > 0.0 && budget.is_finite() => Ok(()),
            (None, Some(budget)) => {
                refuse(format!("batch_seconds is {budget}; it must be above 0"))
            }
            _ => refuse("give either batch_size or batch_seconds"),
        }
    }

    fn check_large_reads(&self) -> Result<()> {
        match self.large_reads {
            Some(false) if self.window_bytes.is_some() || self.lanes.is_some() => {
                refuse("window_bytes and lanes refine large_reads, which is off")
            }
            _ if self.asks_for_large_reads() && !self.allows_large_reads() => {
                refuse("large reads cannot be combined with group_by or block_size")
            }
            _ if self.window_bytes == Some(0) => refuse("window_bytes must be above 0"),
            _ if self.lanes.is_some_and(|lanes| !(1..=MAX_LANES).contains(&lanes)) => {
                refuse("lanes must be from 1 to 65,536")
            }
            _ => Ok(()),
        }
    }

    fn asks_for_large_reads(&self) -> bool {
        self.large_reads.unwrap_or(self.window_bytes.is_some() || self.lanes.is_some())
    }

    fn allows_large_reads(&self) -> bool {
        self.large_reads != Some(false) && self.group_by.is_none() && self.block_size.is_none()
    }

    pub(crate) fn makes_large_reads(&self, is_in_bucket: bool) -> bool {
        self.asks_for_large_reads() || is_in_bucket && self.allows_large_reads()
    }

    pub(crate) fn window_bytes(&self) -> u64 {
        self.window_bytes.unwrap_or(256 << 20)
    }

    pub(crate) fn lanes(&self, world_size: usize) -> usize {
        self.lanes.unwrap_or(world_size.clamp(8, MAX_LANES))
    }

    pub(crate) fn threads(&self) -> Result<usize> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        match self.threads {
            None => Ok((cores / local_ranks()).clamp(1, 16)),
            Some(threads @ ..=1024) => Ok(threads.max(1)),
            Some(threads) => refuse(format!("threads is {threads}, but may be at most 1,024")),
        }
    }

    pub(crate) fn open_cache(&self) -> Result<Option<DiskCache>> {
        match (&self.cache_dir, self.cache_bytes) {
            (None, None) => Ok(None),
            (Some(folder), bytes) if !is_remote(folder) => {
                DiskCache::open(folder, bytes.unwrap_or(10 << 30)).map(Some).or_else(|error| {
                    refuse(format!("cannot use the cache_dir {}: {error}", folder.display()))
                })
            }
            _ => refuse("a cache needs cache_dir, a folder on a local disk"),
        }
    }
}
