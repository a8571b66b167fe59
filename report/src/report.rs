//! Gathers what a report shows.

use serde::Serialize;
use wavefeed_sql::Session;
use wavefeed_udfs::TENSOR;

use crate::error::Result;
use crate::feed::FeedView;
use crate::gallery::Gallery;
use crate::inspection::Inspection;
use crate::provenance::Provenance;
use crate::sounds::Sounds;
use crate::{Figures, ReportRequest, page, sample};

/// The columns of `facts` that never need a file opened, but for a missing duration.
const FACTS: &[&str] =
    &["id", "key", "seconds", "split", "speaker", "label", "text", "content", "sound"];

/// All that the page shows.
#[derive(Debug, Serialize)]
pub struct Report {
    title: String,
    by: Option<String>,
    filter: Option<String>,
    figures: Figures,
    gallery: Gallery,
    feed: Option<FeedView>,
    dataset: Option<Provenance>,
    /// Whether `content` is that of stored values, not of references.
    is_stored: bool,
    /// Whether the sound was taken from the dataset's source.
    is_heard_in_source: bool,
    /// Why there is no sound to inspect or play.
    soundless: Option<String>,
}

impl Report {
    /// Describes the session's `clips` or `manifest`. `progress` is called for each inspected clip,
    /// with how many there are in all.
    pub fn of(
        mut session: Session,
        request: &ReportRequest,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Self> {
        let session = &mut session;
        // First, since the feed may name a table that the steps below replace.
        let feed = request.feed.as_ref().map(|feed| FeedView::of(session, feed, request.samples));
        let feed = feed.transpose()?;

        let is_stored = session.snapshot().is_some_and(|snapshot| {
            snapshot.schema().fields().iter().any(|field| *field.data_type() == TENSOR)
        });
        let formats: &[&str] = if is_stored { &["rate", "channels"] } else { &[] };
        let mut facts = session.facts(&request.scope, &[FACTS, formats].concat())?;

        let mut sounds = Sounds::find(session, &facts);
        let (clips, seconds) = request.inspect.limits();
        let drawn = sample::of_facts(&facts, clips.max(request.samples))?;
        let chosen = sample::head(&drawn, clips, seconds);
        let heard = sounds.of(&chosen)?;
        let inspection = (heard.num_rows() > 0).then(|| Inspection::of(session, &heard, progress));
        let inspection = inspection.transpose()?;
        if let Some(inspection) = inspection.as_ref().filter(|_| !is_stored) {
            facts = inspection.identify(&facts)?;
        }

        let figures = Figures::of(session, &facts, inspection.as_ref())?;
        let samples = sample::head(&drawn, request.samples, f64::INFINITY);
        Ok(Self {
            title: request.title.clone(),
            by: request.scope.by.clone(),
            filter: request.scope.filter.clone(),
            gallery: Gallery::of(session, &mut sounds, &facts, &samples, &figures)?,
            figures,
            feed,
            dataset: Provenance::of(session)?,
            is_stored,
            is_heard_in_source: matches!(sounds, Sounds::Source(_)),
            soundless: match sounds {
                Sounds::Missing(reason) => Some(reason),
                _ if heard.num_rows() == 0 && chosen.num_rows() > 0 => {
                    Some("the dataset stores no waveform, and its ids are not its source's".into())
                }
                _ => None,
            },
        })
    }

    /// Its numbers and lists, without pictures and sound.
    pub fn figures(&self) -> &Figures {
        &self.figures
    }

    /// Says what could not be checked, and why.
    pub fn warning(&self) -> Option<String> {
        self.soundless.as_ref().map(|reason| format!("no clip is inspected or played: {reason}"))
    }

    /// The page, which needs no other file and runs no script.
    pub fn html(&self) -> Result<String> {
        Ok(page::render(self)?)
    }
}
