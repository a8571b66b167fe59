//! Turns audio into a versioned training set that you query with SQL and stream to a GPU.
//!
//! ```no_run
//! use wavefeed::{BuildRequest, Dataset, FeedOptions, Input, Progress, Recipe, Source};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let request = BuildRequest {
//!     dataset: "speech.lance".into(),
//!     sources: vec![Input::Path(Source { path: "train.jsonl".into(), split: None })],
//!     recipe: Some(Recipe::find("kaldi-fbank")?),
//!     ..BuildRequest::default()
//! };
//! wavefeed::build(&request, &Progress::default())?;
//!
//! let options = FeedOptions { batch_seconds: Some(600.0), ..FeedOptions::default() };
//! let mut feed = Dataset::open("speech.lance", None)?.feed("SELECT id, mel FROM clips", &options)?;
//! for batch in feed.epoch() {
//!     println!("{} clips", batch?.rows);
//! }
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "cli")]
pub mod cli;
pub mod function;

pub use arrow;
#[cfg(feature = "cluster")]
pub use wavefeed_cluster::ClusterError;
pub use wavefeed_export::{Codec, ExportError, ExportFormat, ExportReport, ExportRequest, export};
pub use wavefeed_feed::{
    Batch, Column, Epoch, Feed, FeedError, FeedOptions, Padded, Share, ShareOf, Shares, State,
    Stats, Tail, Values,
};
pub use wavefeed_manifest::{
    ColumnRole, Input, ManifestError, ManifestFormat, ReadOptions, Source,
};
use wavefeed_pipeline::run::{Executor, Local};
pub use wavefeed_pipeline::{
    ArraySlice, BuildError, BuildReport, BuildRequest, FilterReport, Forecast, MaxRejects,
    StageReport, preview,
};
#[cfg(feature = "report")]
pub use wavefeed_report as report;
pub use wavefeed_sql::{
    ClipReader, Dataset, FeedSpec, LoadedColumn, Mix, Recipe, Rows, Scope, Session, Sources,
    SqlError,
};
pub use wavefeed_store::{Phase, Progress, Reject, Status, StoreError, VersionId};
#[cfg(feature = "trainer")]
pub use wavefeed_trainer as trainer;
pub use wavefeed_udfs::{Function, Functions};

/// Builds a dataset, or brings it up to date. The result equals a build from scratch.
///
/// If the build is interrupted, finished work is kept and existing versions stay intact.
pub fn build(request: &BuildRequest, progress: &Progress) -> Result<BuildReport, BuildError> {
    request.check()?;
    let executor: &mut dyn Executor = match &request.cluster {
        None => &mut Local { threads: request.threads },
        #[cfg(feature = "cluster")]
        Some(url) => &mut wavefeed_cluster::Driver::connect(url)?,
        #[cfg(not(feature = "cluster"))]
        Some(_) => {
            return Err(BuildError::Request("a cluster needs the Cargo feature `cluster`".into()));
        }
    };
    wavefeed_pipeline::build(request, executor, progress)
}
