//! SQL over manifests and datasets, and the split of a query into a base and a program.
//!
//! A query goes through three steps. `calls` puts the arguments of our functions in order and names
//! each random draw. DataFusion plans the query. `split` then binds draws to rows and, for a recipe
//! or a feed, cuts the plan into ordinary SQL and a row-wise program.

mod calls;
mod catalog;
mod classes;
mod clip_reader;
mod content;
mod count;
mod dataset;
mod describe;
mod engine;
mod error;
mod execute;
mod facts;
mod feed_plan;
mod feed_tables;
mod growth;
mod id_index;
mod lineage;
mod loaded;
mod message;
mod mix;
mod mix_table;
mod named_tables;
mod names;
mod picks;
mod planner;
mod provider;
mod recipe;
mod recipe_plan;
mod row_wise;
mod rows;
mod search;
mod session;
mod sources;
mod split;
mod stack;
mod statements;
mod statistics;
mod summary;
mod tensor_use;
mod versions;

pub use calls::named_expressions;
pub use catalog::Sources;
pub use clip_reader::ClipReader;
pub use dataset::Dataset;
pub use error::SqlError;
pub use facts::Scope;
pub use feed_plan::FeedPlan;
pub use lineage::Lineage;
pub use mix::Mix;
pub use named_tables::NamedTable;
pub use names::Names;

pub use loaded::{LoadedColumn, LoadedTensor};
pub use message::{printable, suggestion};
pub use recipe::{FeedSpec, Recipe};
pub use recipe_plan::RecipePlan;
pub use rows::Rows;
pub use session::Session;
pub use sources::{recorded_input, recorded_options};
pub use split::{FilterPlan, StagePlan};
pub use statements::statements;
pub use statistics::Statistic;
pub use summary::Statistics;
