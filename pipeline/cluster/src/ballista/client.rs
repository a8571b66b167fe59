//! The driver's client for a scheduler: submits, polls and cancels jobs.

use std::sync::Arc;

use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::{
    CancelJobParams, ExecuteQueryParams, GetJobStatusParams, execute_query_result, job_status,
};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use tonic::{Response, Status};
use uuid::Uuid;

use super::connection::{Connection, SLOTS_HEADER};
use super::plan::{Codec, Shards, failure_in};
use super::runtime::RUNTIME;
use crate::error::{ClusterError, Result};

/// The state of a Ballista job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum JobState {
    /// The scheduler does not know the job: it was just submitted, or the scheduler was restarted.
    Unknown,
    /// Some shards have not finished.
    Running,
    /// Every shard has run.
    Done,
    /// A shard failed, for this reason.
    Failed(String),
}

/// A build's connection to a scheduler, for one job at a time. Its calls block.
#[derive(Debug)]
pub(crate) struct Client {
    connection: Connection,
    job: Option<String>,
    slots: usize,
}

impl Client {
    /// Connects, and fails if no scheduler of this version answers.
    pub(crate) fn connect(url: &str, version: &str) -> Result<Self> {
        let connection = RUNTIME.block_on(async { Connection::new(url, version) })?;
        let mut client = Self { connection, job: None, slots: 0 };
        client.state().map(|_| client)
    }

    /// How many shards the workers can run at once, as of the scheduler's last response.
    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    /// Submits a job that runs shards `0..count` of a work directory.
    pub(crate) fn submit(&mut self, work_dir: &str, count: u32) -> Result<()> {
        let shards = Arc::new(Shards::new(work_dir.to_owned(), count));
        let plan = physical_plan_to_bytes_with_extension_codec(shards, &Codec::default());
        let query = Query::PhysicalPlan(plan.map_err(ClusterError::ballista)?.into());
        let job = ExecuteQueryParams {
            query: Some(query),
            session_id: Uuid::new_v4().to_string(),
            ..ExecuteQueryParams::default()
        };
        let response = RUNTIME.block_on(self.connection.grpc.execute_query(job));
        match self.read_response(response)?.result {
            Some(execute_query_result::Result::Success(accepted)) => {
                self.job = Some(accepted.job_id)
            }
            refusal => return Err(ClusterError::ballista(format!("{refusal:?}"))),
        }
        Ok(())
    }

    /// Asks the scheduler for the state of the current job.
    pub(crate) fn state(&mut self) -> Result<JobState> {
        let job = GetJobStatusParams { job_id: self.job.clone().unwrap_or_default() };
        let response = RUNTIME.block_on(self.connection.grpc.get_job_status(job));
        Ok(match self.read_response(response)?.status.and_then(|job| job.status) {
            None => JobState::Unknown,
            Some(job_status::Status::Queued(_) | job_status::Status::Running(_)) => {
                JobState::Running
            }
            Some(job_status::Status::Successful(_)) => JobState::Done,
            Some(job_status::Status::Failed(job)) => JobState::Failed(failure_in(job.error)),
        })
    }

    /// Cancels the job's pending shards, if the scheduler is still reachable.
    pub(crate) fn cancel(&mut self) {
        if let Some(job_id) = self.job.take() {
            let _ = RUNTIME.block_on(self.connection.grpc.cancel_job(CancelJobParams { job_id }));
        }
    }

    fn read_response<T>(&mut self, response: Result<Response<T>, Status>) -> Result<T> {
        let response = response.map_err(|status| self.connection.explain(&status))?;
        let slots = response.metadata().get(SLOTS_HEADER);
        self.slots = slots.and_then(|slots| slots.to_str().ok()?.parse().ok()).unwrap_or(0);
        Ok(response.into_inner())
    }
}
