//! What a build did, or would do.

use indexmap::IndexMap;
use serde::Serialize;
use wavefeed_store::Reject;

use crate::plan::CellPlan;
use crate::run::ShardStats;

/// What a build did. It serialises as `wavefeed build --json` prints it. A build of one slice
/// reports only its own rows, and the audio and payloads that it computed.
#[derive(Clone, Debug, Default, Serialize)]
pub struct BuildReport {
    /// The dataset's newest version; 0 after a dry run where there is none.
    pub version: u64,
    /// Whether this build made that version.
    pub committed: bool,
    /// Rows in `clips`.
    pub rows: u64,
    /// Rows with a cell computed in this run.
    pub computed: u64,
    /// Rows with no cell computed in this run.
    pub reused: u64,
    /// Rows of the previous version that are gone.
    pub removed: u64,
    /// Rows in `rejects`.
    pub rejected: u64,
    /// Cells computed in this run, for each column that reads payloads. A cell copied from another
    /// dataset is not computed.
    pub columns: IndexMap<String, u64>,
    /// Seconds of audio in the dataset.
    pub audio_seconds: f64,
    /// Bytes of payloads in the dataset.
    pub bytes: u64,
    /// Bytes of payloads written in this run.
    pub bytes_written: u64,
    /// Shards run.
    pub shards: u64,
    /// The first few rejects.
    #[serde(skip)]
    pub reject_examples: Vec<Reject>,
    /// Set by a dry run, in which the counts above are forecasts too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<Forecast>,
}

/// Why a build would compute its cells, and how much space they would take.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Forecast {
    /// For each column, its missing cells by reason: `new`, `audio changed`, `expression changed`,
    /// `function NAME changed`, `values changed` or `damaged`.
    pub reasons: IndexMap<String, IndexMap<String, u64>>,
    /// Bytes of new payloads, scaled up from a few rows that were computed in memory.
    pub bytes_to_write: u64,
    /// The columns that `bytes_to_write` leaves out, because a dry run calls no user's function.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_estimated: Vec<String>,
}

impl BuildReport {
    /// A report with the fields that are known before the commit.
    pub(crate) fn new(
        cell_plan: &CellPlan,
        stats: &ShardStats,
        rows: usize,
        rejects: &[Reject],
    ) -> Self {
        let cells = |column| {
            (cell_plan.output(column).name.clone(), stats.cells.get(column).copied().unwrap_or(0))
        };
        Self {
            rows: rows as u64,
            computed: stats.rows,
            reused: rows as u64 - stats.rows,
            rejected: rejects.len() as u64,
            columns: (0..cell_plan.columns.len()).map(cells).collect(),
            bytes_written: stats.bytes,
            shards: stats.shards,
            reject_examples: rejects.iter().take(3).cloned().collect(),
            ..Self::default()
        }
    }
}
