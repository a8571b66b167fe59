//! Where a dataset came from: its recipe, sources and history.

use serde::Serialize;
use wavefeed_sql::Session;
use wavefeed_store::Record;

use crate::error::Result;
use crate::json::{JsonRow, json_rows};

const HISTORY: &str = "
    SELECT version, to_char(time, '%Y-%m-%d %H:%M') AS time, action, tags, rows, rows_added,
           rows_removed, rejected, hours, bytes, count(*) OVER () AS versions
    FROM versions ORDER BY version DESC LIMIT 20";

/// A version's record, and the newest versions.
#[derive(Debug, Serialize)]
pub(crate) struct Provenance {
    version: u64,
    record: Record,
    history: Vec<JsonRow>,
}

impl Provenance {
    /// `None` when the session is over a source, not a dataset.
    pub(crate) fn of(session: &mut Session) -> Result<Option<Self>> {
        let Some(snapshot) = session.snapshot().cloned() else { return Ok(None) };
        let history = json_rows(&session.collect(HISTORY)?)?;
        Ok(Some(Self { version: snapshot.version(), record: snapshot.record().clone(), history }))
    }
}
