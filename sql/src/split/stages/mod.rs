//! Takes the calls that read payloads out of a recipe's filters, joins, sorts and aggregates.
//!
//! Each such call becomes a *stage*: a base and a program of its own, which a build computes and
//! caches like a recipe's columns. In the rest of the plan, the call is replaced by a lookup of its
//! result by its arguments. So the whole recipe is planned before any stage has run.
//!
//! An expression that reads payloads is carried upwards until some node needs its value. Rows that
//! cheaper conditions drop are then never computed, and a waveform is seldom stored on the way.

mod calls;
mod describe;
mod filters;
mod lifted;
mod lookup;
mod nodes;
mod planner;
mod query;
mod stage;

pub use filters::FilterPlan;
pub(super) use lookup::is_lookup;
pub(super) use planner::{StagePlanner, needs_stages};
pub(crate) use query::BaseQuery;
pub use stage::StagePlan;
