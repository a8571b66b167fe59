//! A build from start to end: plan, compute what is missing, check, commit.

use wavefeed_store::Progress;

use crate::added::AddedColumns;
use crate::commit::{Assembler, Draft, commit};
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
            let plan = BuildPlan::new(&mut context, &added)?;
            let mut assembler = Assembler::new(&plan.clips);
            let totals =
                context.compute(&plan.clips, false, |context, part| match request.shard {
                    Some(_) => Ok(()),
                    None => assembler.add(context, part),
                })?;
            let (rejects, report) = plan.tally(&totals);
            request.max_rejects.check(&rejects, plan.all_rows(&totals))?;
            if request.shard.is_some() {
                return Ok(of_slice(report, &context));
            }
            if added.is_empty() {
                context.cells = None;
            }
            drop(plan.clips);
            let contents =
                assembler.finish(rejects, plan.attachments, &plan.tables, &mut context)?;
            Draft::built(&context, contents, plan.origin, report)?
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
