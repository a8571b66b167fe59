//! The numbers and lists of a report.

use std::collections::HashMap;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::sum;
use arrow::datatypes::Int64Type;
use serde::Serialize;
use wavefeed_sql::{Session, SqlError, Statistic};
use wavefeed_store::{Reject, rejects_table};
use wavefeed_tensor::TENSOR;

use crate::error::Result;
use crate::inspection::Inspection;
use crate::json::{JsonRow, json_rows};
use crate::tables::ids;

/// The rows of a list that the page shows.
const LISTED: usize = 10;

/// A report's statistics. Each list has the columns of the query of the same name in
/// `sql/statistics`, and is null if the data lacks what that query needs.
#[derive(Debug, Serialize)]
pub struct Figures {
    clips: usize,
    without_duration: usize,
    summary: Option<JsonRow>,
    histogram: Vec<JsonRow>,
    hours: Vec<JsonRow>,
    /// The sample rates and channel counts of all stored values.
    formats: Option<Vec<JsonRow>>,
    /// The sample rates and channel counts of the inspected clips, if those are audio files.
    source_formats: Option<Vec<JsonRow>>,
    inspected: usize,
    pub(crate) silent: Option<Findings>,
    pub(crate) clipped: Option<Findings>,
    pub(crate) wordy: Option<Findings>,
    duplicates: Option<Findings>,
    shared_speakers: Option<Findings>,
    unreadable: Option<Findings>,
    rejects: Option<Findings>,
}

/// The result of a query that looks for problems.
#[derive(Debug, Serialize)]
pub(crate) struct Findings {
    /// The number of result rows.
    count: usize,
    /// The sum of the column `clips`, or `count` if there is no such column.
    clips: u64,
    /// The first [`LISTED`] rows.
    pub(crate) first: Vec<JsonRow>,
}

impl Figures {
    /// Runs the statistics queries. Replaces the session's tables `facts`, `levels` and `rejects`.
    pub(crate) fn of(
        session: &mut Session,
        facts: &RecordBatch,
        inspection: Option<&Inspection>,
    ) -> Result<Self> {
        let has = |column: &str| facts[column].null_count() < facts.num_rows();
        let summary = json_rows(&session.total(facts)?)?.pop();
        session.set_table("facts", facts.clone())?;
        let is_dataset = session.snapshot().is_some();
        let mut figures = Self {
            clips: facts.num_rows(),
            without_duration: facts["seconds"].null_count(),
            summary,
            histogram: rows(session, Statistic::HISTOGRAM)?,
            hours: rows(session, Statistic::HOURS)?,
            formats: (facts.column_by_name("rate"))
                .map(|_| rows(session, Statistic::FORMATS))
                .transpose()?,
            wordy: findings_if(has("text"), session, Statistic::WORDY)?,
            duplicates: findings_if(has("content"), session, Statistic::DUPLICATES)?,
            shared_speakers: findings_if(
                has("speaker") && has("split"),
                session,
                Statistic::SHARED_SPEAKERS,
            )?,
            rejects: findings_if(is_dataset, session, Statistic::REJECTS)?,
            inspected: 0,
            source_formats: None,
            silent: None,
            clipped: None,
            unreadable: None,
        };

        let mut unreadable = session.unreadable_rows()?;
        if let Some(inspection) = inspection {
            figures.inspected = inspection.levels.num_rows() + inspection.unreadable.len();
            unreadable.extend(inspection.unreadable.iter().cloned());
            session.set_table("levels", inspection.levels.clone())?;
            let is_decoded = inspection.levels.num_rows() > 0;
            figures.silent = findings_if(is_decoded, session, Statistic::SILENT)?;
            figures.clipped = findings_if(is_decoded, session, Statistic::CLIPPED)?;
            if *facts["sound"].data_type() != TENSOR {
                session.set_table("facts", inspection.levels.clone())?;
                figures.source_formats = Some(rows(session, Statistic::FORMATS)?);
            }
        }
        let is_checked = inspection.is_some() || !unreadable.is_empty();
        let unreadable = rejects_table(&in_scope(unreadable, facts)).map_err(SqlError::from)?;
        session.set_table("rejects", unreadable)?;
        figures.unreadable = findings_if(is_checked, session, Statistic::REJECTS)?;
        Ok(figures)
    }
}

/// The rejects whose id is in `facts`, without duplicates.
fn in_scope(rejects: Vec<Reject>, facts: &RecordBatch) -> Vec<Reject> {
    let mut by_id: HashMap<_, _> =
        rejects.into_iter().map(|reject| (reject.id.clone(), reject)).collect();
    let most = by_id.len();
    ids(facts).filter_map(|id| by_id.remove(id)).take(most).collect()
}

fn rows(session: &mut Session, statistic: Statistic) -> Result<Vec<JsonRow>> {
    Ok(json_rows(&session.collect(statistic.sql)?)?)
}

fn findings_if(
    applies: bool,
    session: &mut Session,
    statistic: Statistic,
) -> Result<Option<Findings>> {
    if !applies {
        return Ok(None);
    }
    let found = session.collect(statistic.sql)?;
    let count = found.num_rows();
    let clips =
        found.column_by_name("clips").and_then(|clips| clips.as_primitive_opt::<Int64Type>());
    Ok(Some(Findings {
        count,
        clips: clips.and_then(sum).map_or(count as u64, |clips| clips as u64),
        first: json_rows(&found.slice(0, count.min(LISTED)))?,
    }))
}
