//! Finds a clip's audio: in its row, or in the source if the dataset stores only features.

use std::collections::HashMap;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::{take, take_record_batch};
use wavefeed_sql::{Session, Sources, SqlError, recorded_input, recorded_options};
use wavefeed_store::Snapshot;

use crate::error::Result;
use crate::tables::{ids, look_up, with_column};

/// Where the clips' audio is.
pub(crate) enum ClipAudio {
    /// In the column `sound` of `facts`.
    InRow,
    /// In the sources that the dataset was built from, in the rows with the same `id`.
    Source(Box<Session>),
    /// Unavailable, for this reason.
    Missing(String),
}

impl ClipAudio {
    pub(crate) fn find(session: &Session, facts: &RecordBatch) -> Self {
        match session.snapshot().filter(|_| facts["sound"].data_type().is_null()).map(open_sources)
        {
            None => Self::InRow,
            Some(Ok(source)) => Self::Source(Box::new(source)),
            Some(Err(SqlError::SourceGone(path))) => {
                Self::missing(format!("{} is gone", path.display()))
            }
            Some(Err(SqlError::SourceInMemory)) => Self::missing("it was a table in memory"),
            Some(Err(error)) => Self::missing(error),
        }
    }

    /// Fills in the column `sound` of these rows of `facts`. Drops rows whose audio is unavailable.
    pub(crate) fn of(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let source = match self {
            Self::InRow => return Ok(rows.clone()),
            Self::Missing(_) => return Ok(rows.slice(0, 0)),
            Self::Source(source) => source,
        };
        let found = look_up(source, "manifest", "CAST(id AS VARCHAR) AS id, audio", ids(rows))?;
        let indices: HashMap<_, _> = ids(&found).zip(0u64..).collect();
        let (kept, matches): (Vec<_>, Vec<_>) =
            (0u64..).zip(ids(rows)).filter_map(|(row, id)| Some((row, *indices.get(id)?))).unzip();
        let audio = take(&found["audio"], &UInt64Array::from(matches), None)?;
        with_column(&take_record_batch(rows, &UInt64Array::from(kept))?, "sound", audio)
    }

    fn missing(cause: impl std::fmt::Display) -> Self {
        Self::Missing(format!(
            "the dataset stores no waveform, and its source cannot be read: {cause}"
        ))
    }
}

fn open_sources(snapshot: &Snapshot) -> Result<Session, SqlError> {
    let origin = &snapshot.record().origin;
    let inputs = (origin.sources.iter())
        .map(|source| recorded_input(source, source.name.clone(), snapshot.store().path()))
        .collect::<Result<_, _>>()?;
    let options = recorded_options(&origin.options);
    let mut source = Session::over_sources(Sources { inputs, options, ..Sources::default() })?;
    // A source that is itself a dataset may have no references.
    source.collect("SELECT audio FROM manifest LIMIT 0")?;
    Ok(source)
}
