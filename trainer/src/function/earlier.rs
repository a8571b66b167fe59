//! Traces the front end of a run that release 0.1.0 stored.
//!
//! Its checkpoint names the dataset's version, and has the query of the training feed alone.

use std::path::Path;

use wavefeed_feed::FeedOptions;
use wavefeed_models::Layout;
use wavefeed_sql::Dataset;
use wavefeed_store::VersionId;

use super::record::task_of;
use super::{Refusal, Traced};
use crate::data::signals;
use crate::run::{Checkpoint, Run, Setup};

const REMEDY: &str = "`wavefeed train DATASET --recipe RECIPE -o RUN --resume` records it";

pub(super) fn warning(run: &Path) -> String {
    format!(
        "{} has no record of its front end, so it gets that of its training feed, without the augmentation; {REMEDY}",
        run.display()
    )
}

/// Traces the run whose exported weights are at this path.
pub(super) fn trace(weights: &Path) -> Traced {
    let refuse = |cause: Refusal| {
        Traced(Err(format!("it has no record of its front end, and {cause}; {REMEDY}")))
    };
    let folder = weights.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let Ok(Some(checkpoint)) = Run::inspect(folder, true) else {
        return refuse("no readable checkpoint is beside its weights".into());
    };
    if let Err(refusal) = task_of(&checkpoint.setup.model) {
        return Traced(Err(refusal));
    }
    match from_training_feed(&checkpoint) {
        Ok(Traced(Err(cause))) => refuse(format!("in its training feed {cause}")),
        Ok(traced) => traced,
        Err(error) => refuse(format!("its dataset cannot give it: {error}")),
    }
}

fn from_training_feed(Checkpoint { setup, progress, .. }: &Checkpoint) -> crate::Result<Traced> {
    let state = serde_json::to_value(&progress.feed).unwrap_or_default();
    let [query, digest] = ["query", "dataset"].map(|key| state[key].as_str().unwrap_or_default());
    let Setup { dataset, dataset_version, model, classes, .. } = setup;
    let version = VersionId { number: *dataset_version, digest: digest.into() };
    let dataset = Dataset::reopen(dataset, &version)?;

    let (batch_size, rank, world_size) = (Some(1), Some(0), Some(1));
    let options = FeedOptions { batch_size, rank, world_size, ..FeedOptions::default() };
    let first = dataset.feed(query, &options)?.epoch().next().transpose()?;
    let signals = first.as_ref().map(signals).unwrap_or_default();
    Ok(Traced::new(&dataset, query, model, &Layout { signals, classes: classes.len() }, classes))
}
