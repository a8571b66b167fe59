//! Gathers what a report shows.

use serde::Serialize;
use wavefeed_sql::Session;
use wavefeed_tensor::TENSOR;

use crate::audio::ClipAudio;
use crate::error::Result;
use crate::feed::FeedView;
use crate::gallery::Gallery;
use crate::inspection::Inspection;
use crate::provenance::Provenance;
use crate::survey::Survey;
use crate::{Figures, ReportRequest, page, sample};

/// The columns of `facts` that need no audio file opened, except to find a missing duration.
const FACTS: &[&str] =
    &["id", "key", "seconds", "split", "speaker", "label", "text", "content", "sound"];

/// Everything that the page shows.
#[derive(Debug, Serialize)]
pub struct Report {
    title: String,
    by: Option<String>,
    filter: Option<String>,
    figures: Figures,
    gallery: Gallery,
    feed: Option<FeedView>,
    dataset: Option<Provenance>,
    /// Whether `content` is a hash of stored tensors, not of references.
    is_stored: bool,
    /// Whether the audio is read from the dataset's source.
    plays_source: bool,
    /// Why there is no audio to inspect or play.
    no_audio: Option<String>,
}

impl Report {
    /// Describes the session's `clips` or `manifest`. `progress` is called after each inspected
    /// clip, with the total number of clips to inspect.
    pub fn of(
        mut session: Session,
        request: &ReportRequest,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Self> {
        let session = &mut session;
        // The feed runs first, since its query may name a table that the steps below replace.
        let feed = request.feed.as_ref().map(|feed| FeedView::of(session, feed, request.samples));
        let feed = feed.transpose()?;

        let is_stored = session.main_table() == "clips"
            && session.main_schema()?.fields().iter().any(|field| *field.data_type() == TENSOR);
        let formats: &[&str] = if is_stored { &["rate", "channels"] } else { &[] };
        let facts = session.facts(&request.scope, &[FACTS, formats].concat())?;
        let (clips, seconds) = request.inspect.limits();
        let survey = Survey::of(session, facts, clips.max(request.samples))?;

        let mut audio = ClipAudio::find(session, &survey.sample);
        let chosen = sample::head(&survey.sample, clips, seconds);
        let usable = audio.of(&chosen)?;
        let inspection =
            (usable.num_rows() > 0).then(|| Inspection::of(session, &usable, progress));
        let inspection = inspection.transpose()?;

        let figures = Figures::of(session, &survey, inspection.as_ref())?;
        let samples = sample::head(&survey.sample, request.samples, f64::INFINITY);
        Ok(Self {
            title: request.title.clone(),
            by: request.scope.by.clone(),
            filter: request.scope.filter.clone(),
            gallery: Gallery::of(session, &mut audio, &survey, &samples, &figures)?,
            figures,
            feed,
            dataset: Provenance::of(session)?,
            is_stored,
            plays_source: matches!(audio, ClipAudio::Source(_)),
            no_audio: match audio {
                ClipAudio::Missing(reason) => Some(reason),
                _ if usable.num_rows() == 0 && chosen.num_rows() > 0 => Some(
                    "the dataset stores no waveform, and its ids do not match its source's".into(),
                ),
                _ => None,
            },
        })
    }

    /// The report's numbers and lists, without pictures and audio.
    pub fn figures(&self) -> &Figures {
        &self.figures
    }

    /// Says what could not be checked, and why.
    pub fn warning(&self) -> Option<String> {
        self.no_audio.as_ref().map(|reason| format!("no clip is inspected or played: {reason}"))
    }

    /// The page, which needs no other file and runs no script.
    pub fn html(&self) -> Result<String> {
        Ok(page::render(self)?)
    }
}
