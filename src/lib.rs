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

pub mod cli;

pub use arrow;
pub use wavefeed_cluster::ClusterError;
pub use wavefeed_datasets::feed::{
    Batch, Column, Epoch, Feed, FeedError, FeedOptions, Padded, State, Stats, Tail, Values,
};
pub use wavefeed_datasets::manifest::{Format as ManifestFormat, Input, ManifestError, Source};
pub use wavefeed_datasets::store::{Reject, StoreError};
pub use wavefeed_pipeline::{
    BuildError, BuildReport, BuildRequest, Forecast, MaxRejects, Progress, Share, Stage, Status,
    build, preview,
};
pub use wavefeed_sql::{Dataset, FeedSpec, Recipe, Rows, SqlError};
