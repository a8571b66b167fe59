//! What a build did, or would do.

use indexmap::IndexMap;
use serde::Serialize;
use wavefeed_store::Reject;
use wavefeed_udfs::Program;

use crate::plan::is_cell;
use crate::run::ShardStats;
use crate::stages::Staged;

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
    /// The steps that computed values from samples before the rows were known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageReport>,
    /// The conditions of a recipe that has stages, in the order that they were applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<FilterReport>,
    /// In a dry run or a slice, whether a step needs an earlier stage's values for all rows, so
    /// that nothing is known of that step or of those after it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waiting: bool,
    /// The first few rejects.
    #[serde(skip)]
    pub reject_examples: Vec<Reject>,
    /// Set by a dry run, in which the counts above are forecasts too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<Forecast>,
}

/// What one stage of a build did. It counts rows with equal arguments once.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StageReport {
    /// The outermost function of each value that it computes.
    pub functions: Vec<String>,
    /// Rows that reached it.
    pub rows: u64,
    /// Rows with a cell computed in this run.
    pub computed: u64,
    /// Rows whose cells existed.
    pub reused: u64,
    /// Rows that failed.
    pub rejected: u64,
    /// In a dry run or a slice, whether an earlier stage lacks values, so that more rows may come.
    #[serde(rename = "partial", skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// In a dry run, why cells are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What one condition dropped.
#[derive(Clone, Debug, Serialize)]
pub struct FilterReport {
    /// The condition, much as it was written.
    pub condition: String,
    /// How many stages ran before it.
    pub after_stages: usize,
    /// Rows that reached it and failed it.
    pub rows_dropped: u64,
    /// The length of their audio, if that is known.
    pub seconds_dropped: Option<f64>,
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
    /// Whether a stage lacks values, so that the counts leave out the rows that those lead to.
    #[serde(rename = "partial", skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

impl BuildReport {
    /// Adds what one query has computed: its stages, and then the cells of its columns.
    pub(crate) fn add(&mut self, staged: &Staged, program: &Program, stats: &ShardStats) {
        let later = |filter: &FilterReport| FilterReport {
            after_stages: self.stages.len() + filter.after_stages,
            ..filter.clone()
        };
        self.filters.extend(staged.filters.iter().map(later));
        self.stages.extend(staged.stages.iter().cloned());
        self.waiting |= staged.is_waiting;
        for (column, output) in program.outputs().iter().filter(|it| is_cell(it)).enumerate() {
            let cells = stats.cells.get(column).copied().unwrap_or(0);
            self.columns.insert(output.name.clone(), cells);
        }
        // Added columns are computed for the recipe's new rows, or else for every row.
        self.computed = self.computed.max(stats.rows);
        self.reused = self.rows.saturating_sub(self.computed);
        self.bytes_written += staged.bytes_written + stats.bytes;
        self.shards += staged.shards + stats.shards;
    }
}
