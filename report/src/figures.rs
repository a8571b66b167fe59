//! The numbers and lists of a report.

use std::collections::HashMap;

use serde::Serialize;
use wavefeed_spool::Spool;
use wavefeed_sql::{Session, SqlError, Statistic};
use wavefeed_store::{Reject, rejects_table};
use wavefeed_tensor::TENSOR;

use crate::duplicates;
use crate::error::Result;
use crate::findings::Findings;
use crate::inspection::Inspection;
use crate::json::{JsonRow, json_rows};
use crate::survey::Survey;
use crate::tables::ids;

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

impl Figures {
    /// Runs the statistics queries. Replaces the session's tables `facts`, `levels` and `rejects`.
    pub(crate) fn of(
        session: &mut Session,
        survey: &Survey,
        inspection: Option<&Inspection>,
    ) -> Result<Self> {
        let facts = &survey.facts;
        let nulls = |name| facts.schema().index_of(name).map(|column| facts.null_count(column));
        let has = |name| nulls(name).is_ok_and(|nulls| nulls < facts.rows());
        let is_stored = facts.schema().index_of("rate").is_ok();
        let is_dataset = session.snapshot().is_some();

        let summary = json_rows(&session.total(facts)?)?.pop();
        session.set_table("facts", survey.wordiest.clone())?;
        let wordy = Findings::of(session, Statistic::WORDY)?;
        session
            .set_table("facts", duplicates::repeated(facts, inspection.filter(|_| !is_stored))?)?;
        let duplicates = findings_if(has("content"), session, Statistic::DUPLICATES)?;
        session.set_table("facts", facts.clone())?;
        let mut figures = Self {
            clips: facts.rows(),
            without_duration: nulls("seconds")?,
            summary,
            histogram: rows(session, Statistic::HISTOGRAM)?,
            hours: rows(session, Statistic::HOURS)?,
            formats: is_stored.then(|| rows(session, Statistic::FORMATS)).transpose()?,
            wordy: survey.wordy_count.map(|count| wordy.among(count)),
            duplicates,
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
            if *survey.sample["sound"].data_type() != TENSOR {
                session.set_table("facts", inspection.levels.clone())?;
                figures.source_formats = Some(rows(session, Statistic::FORMATS)?);
            }
        }
        let is_checked = inspection.is_some() || !unreadable.is_empty();
        let unreadable = rejects_table(&in_scope(unreadable, facts)?).map_err(SqlError::from)?;
        session.set_table("rejects", unreadable)?;
        figures.unreadable = findings_if(is_checked, session, Statistic::REJECTS)?;
        Ok(figures)
    }
}

/// The rejects whose id is in `facts`, without duplicates.
fn in_scope(rejects: Vec<Reject>, facts: &Spool) -> Result<Vec<Reject>> {
    let mut by_id: HashMap<_, _> =
        rejects.into_iter().map(|reject| (reject.id.clone(), reject)).collect();
    let (mut parts, mut found) = (facts.select(&["id"])?.parts(), Vec::new());
    while !by_id.is_empty()
        && let Some(part) = parts.next()
    {
        found.extend(ids(&part?).filter_map(|id| by_id.remove(id)));
    }
    Ok(found)
}

fn rows(session: &mut Session, statistic: Statistic) -> Result<Vec<JsonRow>> {
    Ok(json_rows(&session.collect(statistic.sql)?)?)
}

fn findings_if(
    applies: bool,
    session: &mut Session,
    statistic: Statistic,
) -> Result<Option<Findings>> {
    applies.then(|| Findings::of(session, statistic)).transpose()
}
