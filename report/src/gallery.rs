//! The clips that a report shows and plays.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use serde::Serialize;
use wavefeed_sql::Session;

use crate::EVERY_COLUMN;
use crate::Figures;
use crate::audio::ClipAudio;
use crate::error::Result;
use crate::preview::Preview;
use crate::survey::Survey;
use crate::tables::{ids, look_up};

/// How many of the worst outliers of each kind get a preview.
const PLAYED_OUTLIERS: usize = 2;

/// The most previews, and the most text fields, shown for one row.
pub(crate) const PREVIEWS: usize = 6;
const FIELDS: usize = 10;

/// Columns about a row's origin, which are not shown among its fields.
const HIDDEN: &[&str] = &["id", "path", "source", "folder", "duration", "audio_filepath"];

/// Samples, and the outliers of each kind.
#[derive(Debug, Serialize)]
pub(crate) struct Gallery {
    samples: Vec<Clip>,
    outliers: BTreeMap<&'static str, Vec<Clip>>,
}

#[derive(Debug, Serialize)]
struct Clip {
    id: String,
    fields: Vec<(String, String)>,
    previews: Vec<Preview>,
}

impl Gallery {
    /// Previews the rows of `samples` and the worst outliers. Replaces the session's table `facts`.
    pub(crate) fn of(
        session: &mut Session,
        audio: &mut ClipAudio,
        survey: &Survey,
        samples: &RecordBatch,
        figures: &Figures,
    ) -> Result<Self> {
        let kinds =
            [("silent", &figures.silent), ("clipped", &figures.clipped), ("wordy", &figures.wordy)];
        let outliers = kinds.map(|(kind, found)| {
            let worst = found.iter().flat_map(|found| &found.first).take(PLAYED_OUTLIERS);
            (kind, Vec::from_iter(worst.filter_map(|row| row["id"].as_str())))
        });
        let worst = outliers.iter().flat_map(|(_, ids)| ids.iter().copied());
        let all = Vec::from_iter(ids(samples).chain(worst));
        let kept = [&survey.sample, &survey.wordiest];
        session.set_table("facts", concat_batches(survey.sample.schema_ref(), kept)?)?;
        let table = session.main_table();
        let rows = look_up(session, table, EVERY_COLUMN, all.iter().copied())?;
        let references = look_up(session, "facts", "id, sound", all)?;
        let selected = Selection {
            rows: by_id(&rows)?,
            audio: by_id(&audio.of(&references)?)?,
            is_from_source: matches!(audio, ClipAudio::Source(_)),
        };

        let samples = ids(samples).map(|id| selected.sample(session, id)).collect::<Result<_>>()?;
        let outliers = outliers.into_iter().map(|(kind, ids)| {
            Ok((kind, ids.iter().map(|id| selected.outlier(session, id)).collect::<Result<_>>()?))
        });
        Ok(Self { samples, outliers: outliers.collect::<Result<_>>()? })
    }
}

/// The rows to show and their audio, by id.
struct Selection {
    rows: HashMap<String, RecordBatch>,
    audio: HashMap<String, RecordBatch>,
    is_from_source: bool,
}

impl Selection {
    /// A row with its fields and all its previews.
    fn sample(&self, session: &mut Session, id: &str) -> Result<Clip> {
        let columns = self.rows.get(id).into_iter().flat_map(|row| {
            row.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(row.columns())
        });
        let (shown, mut plain): (Vec<_>, Vec<_>) =
            columns.partition(|(_, value)| Preview::shows(value));
        plain.retain(|(name, _)| !HIDDEN.contains(name));
        let mut previews = Vec::new();
        for (name, value) in shown.iter().take(PREVIEWS) {
            // In a source with several references, `audio` repeats one of them.
            if *name != "audio" || shown.iter().filter(|(_, other)| other == value).count() < 2 {
                previews.extend(Preview::of(session, name, value)?);
            }
        }
        if self.is_from_source {
            previews.extend(self.audio_preview(session, id)?);
        }
        Ok(Clip { id: id.to_owned(), fields: fields(plain)?, previews })
    }

    /// A row with only the preview of its audio.
    fn outlier(&self, session: &mut Session, id: &str) -> Result<Clip> {
        let previews = self.audio_preview(session, id)?.into_iter().collect();
        Ok(Clip { id: id.to_owned(), fields: Vec::new(), previews })
    }

    fn audio_preview(&self, session: &mut Session, id: &str) -> Result<Option<Preview>> {
        let name = if self.is_from_source { "its source" } else { "" };
        self.audio.get(id).map_or(Ok(None), |row| Preview::of(session, name, &row["sound"]))
    }
}

fn by_id(rows: &RecordBatch) -> Result<HashMap<String, RecordBatch>> {
    let ids = cast(&rows["id"], &DataType::Utf8)?;
    let entry = |(row, id): (usize, Option<&str>)| Some((id?.to_owned(), rows.slice(row, 1)));
    Ok(ids.as_string::<i32>().iter().enumerate().filter_map(entry).collect())
}

/// The name and the text of the first few values that are not null.
pub(crate) fn fields(values: Vec<(&str, &ArrayRef)>) -> Result<Vec<(String, String)>> {
    let given = values.into_iter().filter(|(_, value)| value.logical_null_count() == 0);
    given
        .take(FIELDS)
        .map(|(name, value)| Ok((name.to_owned(), array_value_to_string(value, 0)?)))
        .collect()
}
