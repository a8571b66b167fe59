//! DataFusion, set up so that a query's rows have one order in every process and on any machine.

pub(crate) mod batches;
mod distinct;
mod schedule;
mod spill;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use wavefeed_udfs::Context;

type Plan = Arc<dyn ExecutionPlan>;

/// A DataFusion session with our functions and no tables.
pub(crate) fn new(context: &Arc<Context>) -> SessionContext {
    // One partition keeps rows in order, so builds are repeatable. Our functions use all cores.
    let mut config = SessionConfig::new().with_target_partitions(1).with_information_schema(true);
    // A dynamic filter makes a join's partitions wait for each other, and no table here can use it.
    config.options_mut().optimizer.enable_join_dynamic_filter_pushdown = false;
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_analyzer_rule(Arc::new(distinct::KeepFirstSeen))
        .with_physical_optimizer_rule(Arc::new(schedule::PartitionsInTurn))
        .with_physical_optimizer_rule(Arc::new(spill::SpillToFiles))
        .build();
    let engine = SessionContext::new_with_state(state);
    wavefeed_udfs::udfs(context).for_each(|udf| engine.register_udf(udf));
    engine.register_udwf(wavefeed_udfs::window_udf());
    wavefeed_udfs::aggregates().for_each(|udaf| engine.register_udaf(udaf));
    engine
}
