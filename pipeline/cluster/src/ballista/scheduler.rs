//! Ballista's scheduler, restricted to running shards.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::state::executor_manager::ExecutorManager;
use datafusion::common::not_impl_err;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion_proto::logical_plan::{AsLogicalPlan, LogicalExtensionCodec};
use datafusion_proto::protobuf::PhysicalPlanNode;
use prost::bytes::BufMut;
use tonic::body::Body;
use tonic::codegen::http::Response;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::util::MapResponseLayer;

use super::connection::{CheckVersion, SCHEME, SLOTS_HEADER};
use super::plan::Codec;
use super::runtime::RUNTIME;
use crate::error::{ClusterError, Result};

/// A worker that is silent this long counts as dead, and its shards are reassigned.
const SILENT_SECONDS: u64 = 5;

/// A scheduler that has bound its port and is not serving yet.
#[derive(Debug)]
pub struct Scheduler {
    listener: TcpListener,
    address: SocketAddr,
}

impl Scheduler {
    /// Binds the address. Port 0 selects a free port.
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let listener =
            TcpListener::bind(address).map_err(|cause| ClusterError::Listen { address, cause })?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    /// The URL that workers and builds connect to.
    pub fn url(&self) -> String {
        format!("{SCHEME}{}", self.address)
    }

    /// Serves workers and builds of this version until the process ends.
    pub fn serve(self, version: &str) -> Result<()> {
        RUNTIME.block_on(self.run(version.to_owned()))
    }

    async fn run(self, version: String) -> Result<()> {
        let config = SchedulerConfig {
            bind_port: self.address.port(),
            // Workers poll for shards, so they need no port of their own.
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            executor_timeout_seconds: SILENT_SECONDS,
            expire_dead_executor_interval_seconds: 1,
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        };
        let cluster =
            BallistaCluster::new_from_config(&config).await.map_err(ClusterError::ballista)?;
        let scheduler = create_scheduler::<NoQueries, PhysicalPlanNode>(cluster, Arc::new(config))
            .await
            .map_err(ClusterError::ballista)?;

        let slots = Arc::new(AtomicU32::new(0));
        tokio::spawn(count_slots(scheduler.state.executor_manager.clone(), Arc::clone(&slots)));
        let add_slots_header = move |mut response: Response<Body>| {
            response.headers_mut().insert(SLOTS_HEADER, slots.load(Relaxed).into());
            response
        };
        let callers = TcpIncoming::from(tokio::net::TcpListener::from_std(self.listener)?);
        Server::builder()
            .layer(MapResponseLayer::new(add_slots_header))
            .add_service(SchedulerGrpcServer::with_interceptor(scheduler, CheckVersion(version)))
            .serve_with_incoming(callers.with_nodelay(Some(true)))
            .await
            .map_err(ClusterError::ballista)
    }
}

async fn count_slots(workers: ExecutorManager, slots: Arc<AtomicU32>) {
    while let Ok(workers) = workers.get_executors_state().await {
        let each = workers.iter().map(|(worker, ..)| worker.specification.task_slots);
        slots.store(each.fold(0, u32::saturating_add), Relaxed);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Replaces Ballista's logical plan type to refuse every query, because planning one could list and
/// read this machine's files.
#[derive(Clone, Debug)]
enum NoQueries {}

impl AsLogicalPlan for NoQueries {
    fn try_decode(_: &[u8]) -> EngineResult<Self> {
        not_impl_err!("a wavefeed scheduler runs shards, not queries")
    }

    fn try_from_logical_plan(_: &LogicalPlan, _: &dyn LogicalExtensionCodec) -> EngineResult<Self> {
        Self::try_decode(&[])
    }

    fn try_encode<B: BufMut>(&self, _: &mut B) -> EngineResult<()> {
        match *self {}
    }

    fn try_into_logical_plan(
        &self,
        _: &TaskContext,
        _: &dyn LogicalExtensionCodec,
    ) -> EngineResult<LogicalPlan> {
        match *self {}
    }
}
