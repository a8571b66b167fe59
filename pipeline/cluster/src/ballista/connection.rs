//! The gRPC connection to a scheduler, and the headers that we add to Ballista's messages.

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

/// On every response: how many shards the live workers can run at once.
pub(super) const SLOTS_HEADER: &str = "wavefeed-slots";

pub(super) const SCHEME: &str = "df://";

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Connection {
    url: String,
    pub(super) grpc: SchedulerGrpcClient<InterceptedService<Channel, SendVersion>>,
}

#[derive(Clone, Debug)]
pub(super) struct SendVersion(AsciiMetadataValue);

impl Connection {
    /// Connects lazily, and reconnects after a failure. Must be called inside a tokio runtime.
    pub(super) fn new(url: &str, version: &str) -> Result<Self> {
        let endpoint = url
            .strip_prefix(SCHEME)
            .and_then(|address| Endpoint::from_shared(format!("http://{address}")).ok())
            .filter(|endpoint| endpoint.uri().port().is_some())
            .ok_or_else(|| ClusterError::Url(url.to_owned()))?;
        let channel = endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT).connect_lazy();
        let version = SendVersion(version.parse().map_err(ClusterError::ballista)?);
        Ok(Self {
            url: url.to_owned(),
            grpc: SchedulerGrpcClient::with_interceptor(channel, version),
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

impl Interceptor for SendVersion {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(VERSION_HEADER, self.0.clone());
        Ok(request)
    }
}

/// Refuses callers whose version differs from the scheduler's, because another version could store
/// different values under the same keys.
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
