//! A build from start to end: plan, compute what is missing, check, commit.

use wavefeed_store::Progress;

use crate::added::AddedColumns;
use crate::commit::{Draft, commit};
use crate::context::BuildContext;
use crate::error::Result;
use crate::plan::BuildPlan;
use crate::run::Executor;
use crate::{BuildReport, BuildRequest};

/// Plans a build, has `executor` compute the missing cells, and commits. The request must have
/// passed [`BuildRequest::check`]. A build of one slice writes checkpoints and commits nothing.
pub fn build(
    request: &BuildRequest,
    executor: &mut dyn Executor,
    progress: &Progress,
) -> Result<BuildReport> {
    let mut context = BuildContext::open(request, Some(executor), progress)?;
    let added = AddedColumns::new(&context)?;
    let mut draft = match Draft::stored(&context)? {
        Some(stored) => stored,
        None => {
            let mut plan = BuildPlan::new(&mut context, &added)?;
            let outcome = context.compute(&mut plan.clips, false)?;
            let (rejects, report) = plan.tally(&outcome);
            request.max_rejects.check(&rejects, plan.all_rows)?;
            if request.shard.is_some() {
                return Ok(of_slice(report, &context));
            }
            let contents = plan.assemble(&mut context, &outcome.done, rejects)?;
            if added.is_empty() {
                context.free_cells();
            }
            Draft::built(&context, plan, &outcome.done, contents, report)?
        }
    };
    added.append_to(&mut draft, &mut context)?;
    match request.shard {
        Some(_) => Ok(of_slice(draft.report, &context)),
        None => commit(context, draft),
    }
}

fn of_slice(report: BuildReport, context: &BuildContext<'_>) -> BuildReport {
    let audio_seconds = context.progress.snapshot().audio_seconds;
    BuildReport { version: context.version(), audio_seconds, bytes: report.bytes_written, ..report }
}
