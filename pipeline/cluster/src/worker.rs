//! Ballista's executor, with an engine that runs shards and nothing else.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use ballista_core::JobId;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::executor_resource::Resource;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorResource, ExecutorSpecification, PollWorkParams,
    ShuffleWritePartition,
};
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_engine::{ExecutionEngine, QueryStageExecutor};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::RUNTIME;
use crate::error::{ClusterError, Result};
use crate::link::Link;
use crate::plan::{Codec, Shards, failure};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// Where Ballista would keep shuffled rows, and clears up after a job. Nothing can be under it.
const NO_FOLDER: &str = "/dev/null";

/// Runs a shard of an order, or says why it cannot.
type RunShard = dyn Fn(&str, usize) -> Result<(), String> + Send + Sync;

/// What a worker has to tell whoever runs it.
#[derive(Debug)]
pub enum News {
    /// It has reached its scheduler.
    Joined,
    /// It has not, and keeps trying.
    Waiting(ClusterError),
}

/// A process that runs shards for a scheduler. It listens on no port.
#[derive(Clone)]
pub struct Worker {
    slots: u32,
    run: Arc<RunShard>,
}

impl Worker {
    /// A worker that calls `run` for up to `slots` shards at a time, each on a thread of its own.
    /// A shard may be run twice, as when its first worker seemed lost.
    pub fn new(
        slots: u32,
        run: impl Fn(&str, usize) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { slots, run: Arc::new(run) }
    }

    /// Works until the process ends or the scheduler refuses this version. It waits for a
    /// scheduler that is not there.
    pub fn serve(&self, url: &str, version: &str, tell: &mut dyn FnMut(News)) -> Result<()> {
        RUNTIME.block_on(async {
            let (link, mut has_complained) = (Link::new(url, version)?, false);
            loop {
                // Under a new name, since shards sent to the old one may have been lost on the way.
                let executor = Arc::new(self.executor());
                let loss = match beat(&link, &executor).await {
                    Ok(()) => {
                        tell(News::Joined);
                        has_complained = false;
                        work(&link, executor).await
                    }
                    Err(loss) => loss,
                };
                match loss {
                    ClusterError::Unreachable { .. } if has_complained => {}
                    ClusterError::Unreachable { .. } => tell(News::Waiting(loss)),
                    refusal => return Err(refusal),
                }
                has_complained = true;
                tokio::time::sleep(HEARTBEAT / 2).await;
            }
        })
    }

    fn executor(&self) -> Executor {
        let slots = ExecutorResource { resource: Some(Resource::TaskSlots(self.slots)) };
        let registration = ExecutorRegistration {
            id: Uuid::new_v4().to_string(),
            // With no host and no port, the scheduler's calls to a worker go nowhere.
            host: Some(String::new()),
            specification: Some(ExecutorSpecification { resources: vec![slots] }),
            os_info: Some(Default::default()),
            ..ExecutorRegistration::default()
        };
        let runtime = Arc::new(RuntimeEnv::default());
        Executor::new(
            registration,
            NO_FOLDER,
            Arc::new(move |_| Ok(Arc::clone(&runtime))),
            Arc::new(SessionConfig::new_with_ballista),
            Arc::default(),
            Arc::new(LoggingMetricsCollector::default()),
            self.slots as usize,
            Arc::new(self.clone()),
        )
    }
}

/// Takes shards until the scheduler is lost, and says how it was.
async fn work(link: &Link, executor: Arc<Executor>) -> ClusterError {
    let codec: BallistaCodec = BallistaCodec::new(
        Arc::new(BallistaLogicalExtensionCodec::default()),
        Arc::new(Codec::default()),
    );
    let polling = tokio::spawn(poll_loop(link.calls.clone(), Arc::clone(&executor), codec));
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        if let Err(loss) = beat(link, &executor).await {
            polling.abort();
            return loss;
        }
    }
}

/// Asks for no work. Ballista's own loop is silent while every slot is busy, and would be given up.
async fn beat(link: &Link, executor: &Executor) -> Result<()> {
    let nothing =
        PollWorkParams { metadata: Some(executor.metadata.clone()), ..Default::default() };
    link.calls.clone().poll_work(nothing).await.map(drop).map_err(|status| link.explain(&status))
}

impl ExecutionEngine for Worker {
    fn create_query_stage_exec(
        &self,
        _: JobId,
        _: usize,
        _: usize,
        stage: Arc<dyn ExecutionPlan>,
        _: &str,
        _: &SessionConfig,
    ) -> EngineResult<Arc<dyn QueryStageExecutor>> {
        // The scheduler wraps every plan in a writer of shuffled rows, which is left unrun.
        let shards = stage.children().first().and_then(|plan| plan.downcast_ref::<Shards>());
        let shards =
            shards.ok_or_else(|| failure("a wavefeed worker runs shards and nothing else"))?;
        Ok(Arc::new(Stage { worker: self.clone(), order: shards.order.clone() }))
    }
}

#[derive(Clone, Debug)]
struct Stage {
    worker: Worker,
    order: String,
}

#[async_trait::async_trait]
impl QueryStageExecutor for Stage {
    async fn execute_query_stage(
        &self,
        shard: usize,
        _: Arc<TaskContext>,
    ) -> EngineResult<Vec<ShuffleWritePartition>> {
        let (Self { worker, order }, (sender, outcome)) = (self.clone(), oneshot::channel());
        let run = move || drop(sender.send((worker.run)(&order, shard)));
        thread::Builder::new().stack_size(16 << 20).spawn(run)?;
        let outcome = outcome.await.unwrap_or_else(|_| Err(format!("shard {shard} panicked")));
        outcome.map(|()| Vec::new()).map_err(|problem| failure(&problem))
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.order)
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("slots", &self.slots).finish_non_exhaustive()
    }
}
