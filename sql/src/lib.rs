//! SQL over manifests and datasets, and the split of a query into a base and a program.
//!
//! A query goes through three steps. `calls` puts the arguments of our functions in order and
//! marks where each draw is made. DataFusion plans it. `split` then ties draws to rows and, for a
//! recipe or a feed, cuts the plan into ordinary SQL and a row-wise program.

mod calls;
mod catalog;
mod dataset;
mod error;
mod output;
mod picks;
mod planner;
mod recipe;
mod rows;
mod session;
mod split;
mod statistics;
mod tables;

pub use dataset::Dataset;
pub use error::SqlError;
pub use output::{OutputFormat, printable, write_rows};
pub use recipe::{FeedSpec, Recipe};
pub use rows::Rows;
pub use session::{RecipePlan, Session};
pub use statistics::Statistics;
pub use tables::{Sources, recorded_input};
pub use wavefeed_datasets::feed::{Feed, FeedOptions};
