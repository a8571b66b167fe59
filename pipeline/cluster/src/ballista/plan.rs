//! The only physical plan that a cluster runs, and its serialisation.

use std::fmt;
use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{exec_datafusion_err, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;

const MAGIC: &[u8] = b"wavefeed shards ";

/// Ballista wraps a task's error in debug output, so ours is sent as base64 between these tags.
const TAGS: [&str; 2] = ["<shard-failure>", "</shard-failure>"];

/// A leaf node with one partition for each shard of a work directory.
#[derive(Debug)]
pub(super) struct Shards {
    pub(super) work_dir: String,
    count: u32,
    properties: Arc<PlanProperties>,
}

impl Shards {
    pub(super) fn new(work_dir: String, count: u32) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::empty())),
            Partitioning::UnknownPartitioning(count as usize),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { work_dir, count, properties: Arc::new(properties) }
    }
}

impl DisplayAs for Shards {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} shards of {}", self.count, self.work_dir)
    }
}

impl ExecutionPlan for Shards {
    fn name(&self) -> &'static str {
        "Shards"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        not_impl_err!("shards give no rows; a wavefeed worker runs them itself")
    }
}

/// Serialises [`Shards`], and delegates other nodes to Ballista's codec.
#[derive(Debug, Default)]
pub(super) struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some((count, work_dir)) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk)
        else {
            return self.0.try_decode(bytes, inputs, context);
        };
        Ok(Arc::new(Shards::new(
            String::from_utf8_lossy(work_dir).into(),
            u32::from_le_bytes(*count),
        )))
    }

    fn try_encode(&self, node: Arc<dyn ExecutionPlan>, bytes: &mut Vec<u8>) -> Result<()> {
        let Some(Shards { work_dir, count, .. }) = node.downcast_ref() else {
            return self.0.try_encode(node, bytes);
        };
        bytes.extend([MAGIC, &count.to_le_bytes(), work_dir.as_bytes()].concat());
        Ok(())
    }
}

/// Encodes a shard's error message so that [`failure_in`] can extract it.
pub(super) fn failure(problem: &str) -> DataFusionError {
    exec_datafusion_err!("{}", TAGS.join(&BASE64_STANDARD.encode(problem)))
}

/// The worker's message in a failed job's error, or else Ballista's own message.
pub(super) fn failure_in(report: String) -> String {
    let ours = report.split_once(TAGS[0]).and_then(|(_, rest)| rest.split_once(TAGS[1]));
    let decoded = ours.and_then(|(encoded, _)| BASE64_STANDARD.decode(encoded).ok());
    decoded.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or(report)
}
