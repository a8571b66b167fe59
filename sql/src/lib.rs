//! SQL over manifests and datasets, and the split of a query into a base and a program.
//!
//! A query goes through three steps. `calls` puts the arguments of our functions in order and
//! marks where each draw is made. DataFusion plans it. `split` then ties draws to rows and, for a
//! recipe or a feed, cuts the plan into ordinary SQL and a row-wise program.

mod audio_folder;
mod calls;
mod catalog;
mod content;
mod dataset;
mod describe;
mod engine;
mod error;
mod facts;
mod growth;
mod named_tables;
mod names;
mod output;
mod payload;
mod picks;
mod planner;
mod recipe;
mod rows;
mod session;
mod sources;
mod split;
mod stack;
mod statements;
mod statistics;
mod suggestion;
mod table;
mod tensor_use;
mod tensor_values;
mod versions;

pub use audio_folder::AudioFolder;
pub use dataset::Dataset;
pub use error::SqlError;
pub use facts::Scope;
pub use named_tables::NamedTable;
pub use names::Names;
pub use output::{JsonRow, OutputFormat, json_rows, printable, write_rows};
pub use payload::Payload;
pub use recipe::{FeedSpec, Recipe};
pub use rows::Rows;
pub use session::{FeedPlan, RecipePlan, Session};
pub use sources::{Sources, recorded_input};
pub use statements::statements;
pub use statistics::{Statistic, Statistics};
pub use suggestion::suggestion;
