//! Files that divide the recording beside them into segments: subtitles, TextGrids and label tracks.

mod audacity;
mod subtitles;
mod textgrid;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::{Itertools, iproduct};
use wavefeed_files::first_file;

use crate::error::{ManifestError, Problem, Result};
use crate::parted::Texts;
use crate::paths::{AUDIO_SUFFIXES, folder_of, is_audio, stem};
use crate::syntax::text::{self, Head};
use crate::table::{Table, TableBuilder, references, times};
use crate::{ManifestFormat, Purpose, ReadContext};

pub(super) use audacity::is_label;

/// An error message, and the line that it is about.
type LineProblem = (usize, Problem);

/// A part of a recording, and what is said in it.
#[derive(Debug, Default)]
struct Segment {
    line: usize,
    start: f64,
    end: f64,
    text: String,
    /// The speaker of a cue, the tier of an interval, or a label.
    field: Option<(&'static str, Arc<str>)>,
}

/// The segments of one file.
#[derive(Debug, Default)]
pub(super) struct Segments {
    all: Vec<Segment>,
    /// How many marks have a time and no length.
    points: usize,
    /// The names of the TextGrid tiers that have segments.
    tiers: Vec<Arc<str>>,
}

/// Detects a file of segments from its first lines, or else from its suffix.
pub(super) fn detect(head: &Head, suffix: &str) -> Option<ManifestFormat> {
    let first = head.line(0);
    if suffix == "textgrid" || first.contains("\"ooTextFile") {
        Some(ManifestFormat::Textgrid)
    } else if matches!(suffix, "srt" | "vtt") || subtitles::starts_like(first, head.line(1)) {
        Some(ManifestFormat::Subtitles)
    } else {
        is_label(first).then_some(ManifestFormat::Audacity)
    }
}

/// Splits `talk.en` or `talk.pt-BR`, the stem of a subtitle file, into a stem and a language.
pub(super) fn split_language(stem: &str) -> Option<(&str, &str)> {
    let (stem, tag) = stem.rsplit_once('.')?;
    let language = tag.split(['-', '_']).next()?;
    let is_language = matches!(language.len(), 2 | 3)
        && language.bytes().all(|byte| byte.is_ascii_lowercase())
        && !AUDIO_SUFFIXES.contains(&tag)
        && !tag.contains('/');
    is_language.then_some((stem, tag))
}

/// Reads a file as segments of the recording of the same name, or as a table to join.
pub(super) fn read(
    path: &Path,
    format: ManifestFormat,
    context: &mut ReadContext,
) -> Result<Table> {
    let segments = Segments::parse(path, &text::document(path)?, format)?;
    segments.warn(path, context);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let own = stem(name.trim_end_matches(".gz"));
    let tagged = split_language(own).filter(|_| format == ManifestFormat::Subtitles);
    let mut found = find_recording(path, own, context)?.map(|found| (found, None));
    if let Some((stem, language)) = tagged.filter(|_| found.is_none()) {
        found = find_recording(path, stem, context)?.map(|found| (found, Some(language)));
    }
    if found.is_none() && context.purpose == Purpose::Manifest {
        return Err(ManifestError::in_file(
            path,
            format_args!(
                "no recording such as {own}.wav is beside it; give both one name, or name the recording's folder with --root"
            ),
        ));
    }
    let (recording, language) = found.unzip();
    let file = recording.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
    let mut builder = TableBuilder::default();
    segments
        .add_rows(&mut builder, file.as_deref(), language.flatten(), |_| Ok(()))
        .map_err(|problem| ManifestError::in_file(path, problem))?;
    let mut table = builder.finish(path)?;
    let id = file.as_deref().map_or(own, stem);
    table.set("recording_id", Texts::repeated(&table.parts, id));
    times::times_to_seconds(&mut table)?;
    if let Some(recording) = &recording {
        table.base = folder_of(recording).to_owned();
        let paths = Texts::repeated(&table.parts, &recording.to_string_lossy());
        let (start, duration) =
            (times::seconds(&table, "start")?, times::seconds(&table, "duration")?);
        table.set("audio", references::with_times(&references::to_files(&paths), start, duration));
    }
    Ok(table)
}

fn find_recording(path: &Path, stem: &str, context: &ReadContext) -> Result<Option<PathBuf>> {
    let names = match is_audio(stem) {
        true => vec![stem.to_owned()],
        false => AUDIO_SUFFIXES
            .iter()
            .flat_map(|suffix| {
                [format!("{stem}.{suffix}"), format!("{stem}.{}", suffix.to_uppercase())]
            })
            .collect_vec(),
    };
    // A recording of the same name in the working directory may be another one, so look only here.
    let folders = context.root.iter().map(PathBuf::as_path).chain([folder_of(path)]);
    Ok(first_file(iproduct!(folders, &names).map(|(folder, name)| folder.join(name)))?)
}

impl Segments {
    pub(super) fn parse(path: &Path, text: &str, format: ManifestFormat) -> Result<Self> {
        let text = text::with_line_feeds(text);
        let parsed = match format {
            ManifestFormat::Textgrid => textgrid::parse(&text),
            ManifestFormat::Audacity => audacity::parse(&text),
            _ => subtitles::parse(&text),
        };
        parsed.map_err(|(line, problem)| ManifestError::at_line(path, line, problem))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether [`Self::warn`] has something to say.
    pub(super) fn needs_warning(&self) -> bool {
        self.points > 0 || self.tiers.len() > 1
    }

    pub(super) fn warn(&self, path: &Path, context: &mut ReadContext) {
        if self.points > 0 {
            let warning = format!("marks without a length are left out (marks: {})", self.points);
            context.warn(path.display(), warning);
        }
        if self.tiers.len() > 1 && context.purpose == Purpose::Manifest {
            let tiers = self.tiers.iter().take(10).join(", ");
            context.warn(
                path.display(),
                format_args!("each tier ({tiers}) gives rows; choose with WHERE tier = '…'"),
            );
        }
    }

    /// Adds a row for each segment. `recording` becomes the column `path`, and `finish_row` may
    /// set more columns.
    pub(super) fn add_rows(
        &self,
        builder: &mut TableBuilder,
        recording: Option<&str>,
        language: Option<&str>,
        finish_row: impl Fn(&mut TableBuilder) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        for name in ["start", "duration", "text"] {
            builder.declare(name)?;
        }
        for Segment { line, start, end, text, field } in &self.all {
            builder.start_row(*line)?;
            builder.set_seconds("start", *start)?;
            builder.set_seconds("duration", times::between(*start, *end))?;
            // Intervals of several tiers often start together, so the usual id would repeat.
            let tier = field.as_ref().filter(|_| self.tiers.len() > 1);
            let id = recording.zip(tier).map(|(path, (_, tier))| format!("{path}@{start}#{tier}"));
            let field = field.as_ref().map(|(name, value)| (*name, Some(&**value)));
            let text = Some(text.as_str()).filter(|text| !text.is_empty());
            let values = [("id", id.as_deref()), ("path", recording), ("text", text)];
            for (name, value) in values.into_iter().chain(field).chain([("language", language)]) {
                value.into_iter().try_for_each(|value| builder.set_text(name, value))?;
            }
            finish_row(builder)?;
        }
        Ok(())
    }
}

/// Parses a time in seconds. Programs in many locales write a decimal comma.
fn seconds(text: &str) -> Result<f64, Problem> {
    times::parse_seconds(&text.trim().replace(',', "."))
}
