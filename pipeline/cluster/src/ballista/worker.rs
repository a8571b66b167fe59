//! Polls Ballista's scheduler for shards and runs them. Any other plan is refused.
//!
//! Ballista's own executor is not used: it sends no heartbeat while every slot is busy, requests
//! tasks for all free slots in one message however large, and does not recover from a lost reply.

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

use super::connection::Connection;
use super::plan::{Codec, Shards, failure};
use super::runtime::RUNTIME;
use crate::error::{ClusterError, Result};

/// The interval between polls that return no shard. Polls also serve as the worker's heartbeat.
const POLL: Duration = Duration::from_millis(50);

const RETRY: Duration = Duration::from_millis(500);

/// The most shards in one request or reply. Ballista adds over 10 kB of settings to each, and gRPC
/// refuses a message of over 4 MiB.
const SHARDS_IN_A_MESSAGE: u32 = 32;

/// Runs one shard, given its work directory and its number. An error is the message for the driver.
type RunShard = dyn Fn(&str, usize) -> Result<(), String> + Send + Sync;

/// A change in a worker's connection, for the caller to display.
#[derive(Debug)]
pub enum WorkerEvent {
    /// The worker has connected to its scheduler.
    Joined,
    /// The worker cannot reach its scheduler, and keeps retrying.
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

    /// Runs shards until the process ends or the scheduler refuses this version. Keeps retrying
    /// while the scheduler is unreachable.
    pub fn serve(
        &self,
        url: &str,
        version: &str,
        notify: &mut dyn FnMut(WorkerEvent),
    ) -> Result<()> {
        RUNTIME.block_on(async {
            let (connection, mut has_warned) = (Connection::new(url, version)?, false);
            loop {
                // Register under a new id, since shards sent to the old id may have been lost.
                let registration = self.registration();
                let error = match poll(&connection, &registration, 0, Vec::new()).await {
                    Ok(_) => {
                        notify(WorkerEvent::Joined);
                        has_warned = false;
                        self.work(&connection, &registration).await
                    }
                    Err(error) => error,
                };
                match error {
                    ClusterError::Unreachable { .. } if has_warned => {}
                    ClusterError::Unreachable { .. } => notify(WorkerEvent::Waiting(error)),
                    refusal => return Err(refusal),
                }
                has_warned = true;
                sleep(RETRY).await;
            }
        })
    }

    fn registration(&self) -> ExecutorRegistration {
        let slots = ExecutorResource { resource: Some(Resource::TaskSlots(self.slots)) };
        ExecutorRegistration {
            id: Uuid::new_v4().to_string(),
            // With no host and no port, the scheduler cannot call the worker back.
            host: Some(String::new()),
            specification: Some(ExecutorSpecification { resources: vec![slots] }),
            os_info: Some(Default::default()),
            ..ExecutorRegistration::default()
        }
    }

    /// Polls for shards and runs them until a request fails, then returns that error.
    async fn work(
        &self,
        connection: &Connection,
        registration: &ExecutorRegistration,
    ) -> ClusterError {
        let (sender, mut finished) = mpsc::unbounded_channel();
        let (context, mut free, mut wait) = (TaskContext::default(), self.slots, Duration::ZERO);
        loop {
            let first = timeout(wait, finished.recv()).await.ok().flatten();
            let statuses = first.into_iter().chain(iter::from_fn(|| finished.try_recv().ok()));
            let statuses: Vec<_> = statuses.take(SHARDS_IN_A_MESSAGE as usize).collect();
            free += statuses.len() as u32;
            let asked = free.min(SHARDS_IN_A_MESSAGE);
            let tasks = match poll(connection, registration, asked, statuses).await {
                Ok(tasks) => tasks,
                Err(error) => return error,
            };
            free = free.saturating_sub(tasks.len() as u32);
            wait = if tasks.is_empty() || free == 0 { POLL } else { Duration::ZERO };
            for task in tasks {
                let (worker, name, sender) =
                    (self.clone(), registration.id.clone(), sender.clone());
                let work_dir = work_dir_of(&task, &context);
                tokio::spawn(async move {
                    let outcome = worker.run_shard(work_dir, task.partition_id as usize).await;
                    // After a disconnect the send fails, and the scheduler reassigns the shard.
                    let _ = sender.send(status(task, name, outcome));
                });
            }
        }
    }

    async fn run_shard(self, work_dir: Option<String>, shard: usize) -> Result<(), String> {
        let work_dir = work_dir.ok_or("a wavefeed worker runs shards and nothing else")?;
        let (sender, outcome) = oneshot::channel();
        let run = move || drop(sender.send((self.run)(&work_dir, shard)));
        let started = thread::Builder::new().stack_size(16 << 20).spawn(run);
        started.map_err(|cause| format!("cannot start a thread ({cause}); lower --threads"))?;
        outcome.await.unwrap_or_else(|_| Err(format!("shard {shard} crashed")))
    }
}

/// Reports on finished shards, and asks for up to `count` more.
async fn poll(
    connection: &Connection,
    registration: &ExecutorRegistration,
    count: u32,
    task_status: Vec<TaskStatus>,
) -> Result<Vec<TaskDefinition>> {
    let request =
        PollWorkParams { metadata: Some(registration.clone()), num_free_slots: count, task_status };
    let reply = connection.grpc.clone().poll_work(request).await;
    Ok(reply.map_err(|status| connection.explain(&status))?.into_inner().tasks)
}

/// The work directory of a task's shard, or `None` if the task holds any other plan.
fn work_dir_of(task: &TaskDefinition, context: &TaskContext) -> Option<String> {
    let stage =
        physical_plan_from_bytes_with_extension_codec(&task.plan, context, &Codec::default())
            .ok()?;
    // The scheduler wraps every plan in a shuffle writer, which the worker ignores.
    Some(stage.children().first()?.downcast_ref::<Shards>()?.work_dir.clone())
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
