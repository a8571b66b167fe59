//! A feed's query that has been planned, and of which nothing has run.

use std::sync::Arc;

use wavefeed_store::Snapshot;
use wavefeed_udfs::Program;

use crate::RowWiseBase;

/// A feed's query, apart from the rows that its base gives.
///
/// Those rows have the program's inputs, then the id if there is one, and then a column for each of
/// the options `length`, `weight` and `group_by` that is given. The first two of these are `Float64`.
#[derive(Debug)]
pub struct FeedQuery {
    /// The version that the rows come from, which stays safe from `gc` while the feed lives.
    /// A feed from sources has none.
    pub snapshot: Option<Snapshot>,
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
