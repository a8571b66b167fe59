//! A feed's query that has been planned, and of which nothing has run.

use std::sync::Arc;

use wavefeed_store::Snapshot;
use wavefeed_udfs::Program;

use crate::error::{Result, refuse};
use crate::{FeedOptions, RowWiseBase, Share, Shares};

/// A feed's query, apart from the rows that its base gives.
///
/// Those rows have the program's inputs, then the id if there is one, and then a column for each of
/// the options `length`, `weight` and `group_by` that is given. The first two of these are `Float64`.
#[derive(Debug)]
pub struct FeedQuery {
    /// The version that the rows come from, which stays safe from `gc` while the feed lives.
    /// A feed from sources has none.
    pub snapshot: Option<Snapshot>,
    /// The mix that the rows come from instead.
    pub mix: Option<MixQuery>,
    /// Other datasets that the program reads, which stay safe too.
    pub borrowed: Vec<Snapshot>,
    /// The query in canonical form, for comparing with a saved position.
    pub text: String,
    /// The program that computes a batch's columns.
    pub program: Program,
    /// The index of the input with each row's key for random draws, if the program makes any.
    pub row_keys: Option<usize>,
    /// Whether the rows have ids.
    pub has_ids: bool,
    /// A hash of the tables that the query reads, if its rows depend on nothing else outside it.
    /// Only then do feeds share their rows.
    pub tables: Option<u128>,
    /// The base in a form that gives any row by itself, if it has one and the version is large.
    pub row_wise: Option<Arc<RowWiseBase>>,
}

/// The datasets of a mix, and their shares.
///
/// Unless the shares are natural, the base gives each row's dataset in the column for `group_by`.
#[derive(Clone, Debug)]
pub struct MixQuery {
    /// The name and the version of each.
    pub datasets: Vec<(String, Snapshot)>,
    /// How they share an epoch.
    pub shares: Shares,
    /// SQL for the seconds that the base gives in the column for `weight`, if the program's inputs
    /// have no audio to measure.
    pub seconds: Option<String>,
}

impl FeedQuery {
    /// The versions behind `clips`.
    pub(crate) fn versions(&self) -> impl Iterator<Item = &Snapshot> {
        let mixed = self.mix.iter().flat_map(|mix| &mix.datasets);
        self.snapshot.iter().chain(mixed.map(|(_, version)| version))
    }
}

impl MixQuery {
    /// Each dataset's part, with nothing counted yet.
    pub fn empty_shares(&self) -> Vec<Share> {
        let share = |(name, version): &(String, Snapshot)| Share {
            dataset: name.clone(),
            version: version.version(),
            ..Share::default()
        };
        self.datasets.iter().map(share).collect()
    }

    /// The options that say which columns the base gives.
    pub fn base_options(&self, options: &FeedOptions) -> Result<FeedOptions> {
        if self.shares.are_natural() {
            return Ok(options.clone());
        }
        if options.weight.is_some() || options.group_by.is_some() || options.block_size.is_some() {
            return refuse(
                "weight, group_by and block_size cannot be combined with a mix's weights or temperature",
            );
        }
        let (group_by, weight) = (Some("dataset".into()), self.seconds.clone());
        Ok(FeedOptions { group_by, weight, ..options.clone() })
    }
}
