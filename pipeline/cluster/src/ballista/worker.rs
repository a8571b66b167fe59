//! Asks Ballista's scheduler for shards, and runs them and nothing else.
//!
//! Ballista's own executor does not fit: it is silent while every slot is busy, asks for all free
//! slots in one message however large, and goes on as if nothing were lost when a reply is.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter, thread};

use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::executor_resource::Resource;
use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorResource, ExecutorSpecification, PollWorkParams, SuccessfulTask,
    TaskDefinition, TaskStatus,
};
use datafusion::execution::TaskContext;
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::RUNTIME;
use super::link::Link;
use super::plan::{Codec, Shards, failure};
use crate::error::{ClusterError, Result};

/// The time between requests that bring no shard. They also tell the scheduler that we live.
const POLL: Duration = Duration::from_millis(50);

const RETRY: Duration = Duration::from_millis(500);

/// The most shards in one request or reply. Ballista adds over 10 kB of settings to each, and gRPC
/// refuses a message of over 4 MiB.
const SHARDS_IN_A_MESSAGE: u32 = 32;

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
    pub(crate) fn new(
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
                let registration = self.registration();
                let loss = match poll(&link, &registration, 0, Vec::new()).await {
                    Ok(_) => {
                        tell(News::Joined);
                        has_complained = false;
                        self.work(&link, &registration).await
                    }
                    Err(loss) => loss,
                };
                match loss {
                    ClusterError::Unreachable { .. } if has_complained => {}
                    ClusterError::Unreachable { .. } => tell(News::Waiting(loss)),
                    refusal => return Err(refusal),
                }
                has_complained = true;
                sleep(RETRY).await;
            }
        })
    }

    fn registration(&self) -> ExecutorRegistration {
        let slots = ExecutorResource { resource: Some(Resource::TaskSlots(self.slots)) };
        ExecutorRegistration {
            id: Uuid::new_v4().to_string(),
            // With no host and no port, the scheduler's calls to a worker go nowhere.
            host: Some(String::new()),
            specification: Some(ExecutorSpecification { resources: vec![slots] }),
            os_info: Some(Default::default()),
            ..ExecutorRegistration::default()
        }
    }

    /// Takes shards until a request fails, and says how it did.
    async fn work(&self, link: &Link, registration: &ExecutorRegistration) -> ClusterError {
        let (sender, mut finished) = mpsc::unbounded_channel();
        let (context, mut free, mut wait) = (TaskContext::default(), self.slots, Duration::ZERO);
        loop {
            let first = timeout(wait, finished.recv()).await.ok().flatten();
            let statuses = first.into_iter().chain(iter::from_fn(|| finished.try_recv().ok()));
            let statuses: Vec<_> = statuses.take(SHARDS_IN_A_MESSAGE as usize).collect();
            free += statuses.len() as u32;
            let asked = free.min(SHARDS_IN_A_MESSAGE);
            let tasks = match poll(link, registration, asked, statuses).await {
                Ok(tasks) => tasks,
                Err(loss) => return loss,
            };
            free = free.saturating_sub(tasks.len() as u32);
            wait = if tasks.is_empty() || free == 0 { POLL } else { Duration::ZERO };
            for task in tasks {
                let (worker, name, sender) =
                    (self.clone(), registration.id.clone(), sender.clone());
                let order = order_of(&task, &context);
                tokio::spawn(async move {
                    let outcome = worker.run_shard(order, task.partition_id as usize).await;
                    // After a loss nobody listens, and the scheduler hands the shard out again.
                    let _ = sender.send(status(task, name, outcome));
                });
            }
        }
    }

    async fn run_shard(self, order: Option<String>, shard: usize) -> Result<(), String> {
        let order = order.ok_or("a wavefeed worker runs shards and nothing else")?;
        let (sender, outcome) = oneshot::channel();
        let run = move || drop(sender.send((self.run)(&order, shard)));
        let started = thread::Builder::new().stack_size(16 << 20).spawn(run);
        started.map_err(|cause| format!("cannot start a thread ({cause}); lower --threads"))?;
        outcome.await.unwrap_or_else(|_| Err(format!("shard {shard} crashed")))
    }
}

/// Reports on finished shards, and asks for up to `count` more.
async fn poll(
    link: &Link,
    registration: &ExecutorRegistration,
    count: u32,
    task_status: Vec<TaskStatus>,
) -> Result<Vec<TaskDefinition>> {
    let request =
        PollWorkParams { metadata: Some(registration.clone()), num_free_slots: count, task_status };
    let reply = link.calls.clone().poll_work(request).await;
    Ok(reply.map_err(|status| link.explain(&status))?.into_inner().tasks)
}

/// The order that a task is a shard of; none for any other plan.
fn order_of(task: &TaskDefinition, context: &TaskContext) -> Option<String> {
    let stage =
        physical_plan_from_bytes_with_extension_codec(&task.plan, context, &Codec::default())
            .ok()?;
    // The scheduler wraps every plan in a writer of shuffled rows, which is left unrun.
    Some(stage.children().first()?.downcast_ref::<Shards>()?.order.clone())
}

fn status(task: TaskDefinition, executor_id: String, outcome: Result<(), String>) -> TaskStatus {
    let status = match outcome {
        Ok(()) => Status::Successful(SuccessfulTask { executor_id, partitions: Vec::new() }),
        Err(problem) => Status::Failed(BallistaError::from(failure(&problem)).into()),
    };
    TaskStatus {
        task_id: task.task_id,
        job_id: task.job_id,
        stage_id: task.stage_id,
        stage_attempt_num: task.stage_attempt_num,
        partition_id: task.partition_id,
        launch_time: task.launch_time,
        status: Some(status),
        ..TaskStatus::default()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("slots", &self.slots).finish_non_exhaustive()
    }
}
