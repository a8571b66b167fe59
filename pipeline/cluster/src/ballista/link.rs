//! The connection to a scheduler, and what we add to Ballista's messages on it.

use std::error::Error;
use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use crate::error::{ClusterError, Result};

/// On every request: the caller's version.
pub(super) const VERSION_HEADER: &str = "wavefeed-version";

/// On every answer: how many shards the live workers take at a time.
pub(super) const SLOTS_HEADER: &str = "wavefeed-slots";

pub(super) const SCHEME: &str = "df://";

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Link {
    url: String,
    pub(super) calls: SchedulerGrpcClient<InterceptedService<Channel, StateVersion>>,
}

#[derive(Clone, Debug)]
pub(super) struct StateVersion(AsciiMetadataValue);

impl Link {
    /// Connects at the first call, and again after any loss. Call it inside a runtime.
    pub(super) fn new(url: &str, version: &str) -> Result<Self> {
        let endpoint = url
            .strip_prefix(SCHEME)
            .and_then(|place| Endpoint::from_shared(format!("http://{place}")).ok())
            .filter(|endpoint| endpoint.uri().port().is_some())
            .ok_or_else(|| ClusterError::Url(url.to_owned()))?;
        let channel = endpoint.connect_timeout(PATIENCE).timeout(PATIENCE).connect_lazy();
        let version = StateVersion(version.parse().map_err(ClusterError::ballista)?);
        Ok(Self {
            url: url.to_owned(),
            calls: SchedulerGrpcClient::with_interceptor(channel, version),
        })
    }

    pub(super) fn explain(&self, status: &Status) -> ClusterError {
        if status.code() == Code::PermissionDenied {
            return ClusterError::Refused(status.message().to_owned());
        }
        let root = std::iter::successors(status.source(), |&cause| cause.source()).last();
        let cause = root.map_or_else(|| status.message().to_owned(), ToString::to_string);
        ClusterError::Unreachable { url: self.url.clone(), cause }
    }
}

impl Interceptor for StateVersion {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(VERSION_HEADER, self.0.clone());
        Ok(request)
    }
}

/// Lets only callers of the scheduler's own version through: another could store other values under
/// the same keys.
#[derive(Clone, Debug)]
pub(super) struct CheckVersion(pub(super) String);

impl Interceptor for CheckVersion {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        match request.metadata().get(VERSION_HEADER).and_then(|version| version.to_str().ok()) {
            Some(version) if version == self.0 => Ok(request),
            other => Err(Status::permission_denied(format!(
                "the scheduler runs wavefeed {} and refuses this one, of version {}; install the same version on every machine",
                self.0,
                other.unwrap_or("unknown"),
            ))),
        }
    }
}
