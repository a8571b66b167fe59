//! What a build asks of a scheduler.

use std::sync::Arc;

use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::{
    CancelJobParams, ExecuteQueryParams, GetJobStatusParams, execute_query_result, job_status,
};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use tonic::{Response, Status};
use uuid::Uuid;

use super::RUNTIME;
use super::link::{Link, SLOTS_HEADER};
use super::plan::{Codec, Shards, failure_in};
use crate::error::{ClusterError, Result};

/// Where a job stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum JobState {
    /// The scheduler has not heard of it: it is very new, or the scheduler was restarted.
    Unknown,
    /// Shards are left.
    Running,
    /// Every shard has run.
    Done,
    /// A shard failed, for this reason.
    Failed(String),
}

/// A build's connection to a scheduler, for one job at a time. Its calls block.
#[derive(Debug)]
pub(crate) struct Client {
    link: Link,
    job: Option<String>,
    slots: usize,
}

impl Client {
    /// Connects, and fails if no scheduler of this version answers.
    pub(crate) fn connect(url: &str, version: &str) -> Result<Self> {
        let link = RUNTIME.block_on(async { Link::new(url, version) })?;
        let mut client = Self { link, job: None, slots: 0 };
        client.state().map(|_| client)
    }

    /// How many shards the workers took at a time when the scheduler last answered.
    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    /// Has workers run the shards of an order that are numbered below `count`.
    pub(crate) fn submit(&mut self, order: &str, count: u32) -> Result<()> {
        let shards = Arc::new(Shards::new(order.to_owned(), count));
        let plan = physical_plan_to_bytes_with_extension_codec(shards, &Codec::default());
        let query = Query::PhysicalPlan(plan.map_err(ClusterError::ballista)?.into());
        let job = ExecuteQueryParams {
            query: Some(query),
            session_id: Uuid::new_v4().to_string(),
            ..ExecuteQueryParams::default()
        };
        let answer = RUNTIME.block_on(self.link.calls.execute_query(job));
        match self.take(answer)?.result {
            Some(execute_query_result::Result::Success(accepted)) => {
                self.job = Some(accepted.job_id)
            }
            refusal => return Err(ClusterError::ballista(format!("{refusal:?}"))),
        }
        Ok(())
    }

    /// Where the job stands.
    pub(crate) fn state(&mut self) -> Result<JobState> {
        let job = GetJobStatusParams { job_id: self.job.clone().unwrap_or_default() };
        let answer = RUNTIME.block_on(self.link.calls.get_job_status(job));
        Ok(match self.take(answer)?.status.and_then(|job| job.status) {
            None => JobState::Unknown,
            Some(job_status::Status::Queued(_) | job_status::Status::Running(_)) => {
                JobState::Running
            }
            Some(job_status::Status::Successful(_)) => JobState::Done,
            Some(job_status::Status::Failed(job)) => JobState::Failed(failure_in(job.error)),
        })
    }

    /// Has no more of the job's shards start, if the scheduler can still be told.
    pub(crate) fn cancel(&mut self) {
        if let Some(job_id) = self.job.take() {
            let _ = RUNTIME.block_on(self.link.calls.cancel_job(CancelJobParams { job_id }));
        }
    }

    fn take<T>(&mut self, answer: Result<Response<T>, Status>) -> Result<T> {
        let answer = answer.map_err(|status| self.link.explain(&status))?;
        let slots = answer.metadata().get(SLOTS_HEADER);
        self.slots = slots.and_then(|slots| slots.to_str().ok()?.parse().ok()).unwrap_or(0);
        Ok(answer.into_inner())
    }
}
