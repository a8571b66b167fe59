//! Sidecars: the transcripts, JSON fields and segment files that lie beside a folder's recordings.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use wavefeed_files::{is_remote, try_concurrently};

use super::files::{Files, of_files};
use super::segments::{Segments, is_label, split_language};
use crate::error::{ManifestError, Problem, Result};
use crate::paths::stem;
use crate::syntax::json::{self, Object};
use crate::syntax::text::{self, one_line};
use crate::table::{Table, TableBuilder, references, times};
use crate::{ManifestFormat, ReadContext};

/// How many recordings' sidecars are in memory at once.
const BATCH: usize = 1024;

/// JSON keys that describe where a clip was cut from. They must not replace the standard columns.
const RESERVED: &[&str] = &["id", "audio", "path", "start", "source", "folder"];

const WITHOUT_SIDECARS: &str = "to read only the audio, add --manifest-format folder";

/// The kinds of sidecar, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Subtitles,
    Normalized,
    Original,
    Text,
    Json,
    Textgrid,
    /// TIMIT's phone times. They are not read, but show that the transcript has TIMIT's form.
    Phones,
}

const SUFFIXES: &[(&str, Kind)] = &[
    (".normalized.txt", Kind::Normalized),
    (".original.txt", Kind::Original),
    (".txt", Kind::Text),
    (".lab", Kind::Text),
    (".json", Kind::Json),
    (".srt", Kind::Subtitles),
    (".vtt", Kind::Subtitles),
    (".textgrid", Kind::Textgrid),
    (".phn", Kind::Phones),
];

#[derive(Clone, Copy, Debug)]
struct Sidecar<'a> {
    name: &'a str,
    kind: Kind,
    language: Option<&'a str>,
}

/// What a recording's sidecars hold.
#[derive(Debug, Default)]
struct Contents<'a> {
    segments: Option<(Sidecar<'a>, Segments)>,
    text: Option<String>,
    original_text: Option<String>,
    json: Option<(&'a str, String)>,
    /// A file of phone or word times in a form that is not read.
    alignment: Option<&'a str>,
}

/// A row for each recording, or for each of its segments. `None` if no recording has a sidecar.
pub(super) fn read(files: &Files, context: &mut ReadContext) -> Result<Option<Table>> {
    let by_stem = index(files);
    if by_stem.is_empty() {
        return Ok(None);
    }
    // Both `a.txt` and `a.wav.txt` belong to `a.wav`.
    let sidecars_of = |file: &str| {
        let all = [stem(file), file].into_iter().filter_map(|stem| by_stem.get(stem)).flatten();
        all.copied().sorted_by_key(|sidecar| (sidecar.kind, sidecar.language)).collect_vec()
    };
    let matched: HashSet<_> =
        files.audio.iter().flat_map(|file| sidecars_of(file)).map(|it| it.name).collect();
    let stray = by_stem.values().flatten().filter(|sidecar| {
        matches!(sidecar.kind, Kind::Subtitles | Kind::Textgrid) && !matched.contains(sidecar.name)
    });
    if let Some(name) = stray.map(|sidecar| sidecar.name).min() {
        context.warn(
            files.folder.display(),
            format_args!(
                "segment files without a recording of their name are left out, such as {name}"
            ),
        );
    }
    if matched.is_empty() {
        return Ok(None);
    }

    let (mut builder, mut has_warned, mut alignment) = (TableBuilder::default(), false, None);
    for batch in files.audio.chunks(BATCH) {
        let contents = try_concurrently(batch, is_remote(&files.folder), |file| {
            Contents::read(files, &sidecars_of(file)).map_err(with_advice)
        })?;
        for (file, contents) in batch.iter().zip(contents) {
            if let Some((sidecar, segments)) = &contents.segments
                && segments.needs_warning()
                && !std::mem::replace(&mut has_warned, true)
            {
                segments.warn(&files.folder.join(sidecar.name), context);
            }
            alignment = alignment.or(contents.alignment);
            contents.add_rows(&mut builder, file).map_err(|problem| {
                let name = contents.json.as_ref().map_or(file.as_str(), |(name, _)| name);
                with_advice(ManifestError::in_file(&files.folder.join(name), problem))
            })?;
        }
    }
    if let Some(name) = alignment {
        context.warn(
            files.folder.display(),
            format_args!(
                "phone and word times such as {name} are not transcripts, and are not read"
            ),
        );
    }
    into_table(builder, files).map(Some)
}

fn with_advice(error: ManifestError) -> ManifestError {
    match error {
        ManifestError::Invalid { location, problem } => {
            ManifestError::invalid(location, format_args!("{problem}; {WITHOUT_SIDECARS}"))
        }
        other => other,
    }
}

/// The files that may be sidecars, by the stem of the recording that they would belong to.
fn index(files: &Files) -> HashMap<&str, Vec<Sidecar<'_>>> {
    let mut by_stem = HashMap::<_, Vec<_>>::new();
    for name in &files.others {
        let found = SUFFIXES.iter().find_map(|&(suffix, kind)| {
            let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
            end.eq_ignore_ascii_case(suffix).then_some((stem, kind))
        });
        let Some((stem, kind)) = found else { continue };
        by_stem.entry(stem).or_default().push(Sidecar { name, kind, language: None });
        if let Some((stem, language)) = split_language(stem).filter(|_| kind == Kind::Subtitles) {
            by_stem.entry(stem).or_default().push(Sidecar { name, kind, language: Some(language) });
        }
    }
    by_stem
}

fn into_table(builder: TableBuilder, files: &Files) -> Result<Table> {
    let mut read = builder.finish(&files.folder)?;
    times::times_to_seconds(&mut read)?;
    let paths = read.require("path")?;
    let mut table = of_files(&files.folder, &paths.iter().flatten().collect_vec())?;
    table.columns.extend(read.columns);
    if table.has("start") {
        let (start, duration) =
            (times::seconds(&table, "start")?, times::seconds(&table, "duration")?);
        // A duration from JSON has no start, and only describes its recording.
        let length = start.iter().zip(&duration).map(|(start, length)| start.and(length)).collect();
        table.set("audio", references::with_times(&table.columns["audio"], start, length)?);
    }
    Ok(table)
}

impl<'a> Contents<'a> {
    /// Reads one recording's sidecars, given in order of preference.
    fn read(files: &Files, sidecars: &[Sidecar<'a>]) -> Result<Self> {
        let languages =
            sidecars.iter().filter_map(|sidecar| sidecar.language).dedup().collect_vec();
        if let Some(first) =
            sidecars.first().filter(|it| it.language.is_some() && languages.len() > 1)
        {
            return Err(ManifestError::in_file(
                &files.folder.join(first.name),
                format_args!(
                    "its recording has subtitles in several languages ({}); name the files of the spoken one as sources",
                    languages.join(", ")
                ),
            ));
        }
        let is_timit = sidecars.iter().any(|sidecar| sidecar.kind == Kind::Phones);
        let mut contents = Self::default();
        for &sidecar in sidecars {
            // Beside a transcript, a TextGrid is its forced alignment.
            if sidecar.kind == Kind::Phones
                || sidecar.kind == Kind::Textgrid && contents.text.is_some()
            {
                continue;
            }
            let file = files.text_file(sidecar.name)?;
            let text = text::small_document(&file)?;
            let text = text::with_line_feeds(&text);
            let format = match sidecar.kind {
                Kind::Subtitles => Some(ManifestFormat::Subtitles),
                Kind::Textgrid => Some(ManifestFormat::Textgrid),
                // One label is enough, so that a mistake in another line is an error.
                Kind::Text if text.lines().any(is_label) && !is_alignment(&text, true) => {
                    Some(ManifestFormat::Audacity)
                }
                _ => None,
            };
            if let Some(format) = format {
                let segments = Segments::parse(&file, &text, format)?;
                if segments.is_empty() {
                    continue;
                }
                return Ok(Self { segments: Some((sidecar, segments)), ..Self::default() });
            }
            match sidecar.kind {
                Kind::Json if text.trim_start().starts_with('{') => {
                    contents.json = Some((sidecar.name, text.into_owned()));
                }
                Kind::Json => {}
                Kind::Original => contents.original_text = Some(one_line(&text)),
                _ if is_alignment(&text, false) => contents.alignment = Some(sidecar.name),
                // TIMIT's transcript starts with its first and last sample.
                _ if is_timit && starts_with_numbers(&text) => {
                    contents.text.get_or_insert_with(|| text.split_whitespace().skip(2).join(" "));
                }
                _ => drop(contents.text.get_or_insert_with(|| one_line(&text))),
            }
        }
        Ok(contents)
    }

    fn add_rows(&self, builder: &mut TableBuilder, file: &str) -> Result<(), Problem> {
        if let Some((sidecar, segments)) = &self.segments {
            return segments.add_rows(builder, Some(file), sidecar.language);
        }
        builder.start_row(0)?;
        builder.set_text("path", file)?;
        let text = self.text.as_ref().or(self.original_text.as_ref());
        for (name, text) in [("text", text), ("original_text", self.original_text.as_ref())] {
            text.into_iter().try_for_each(|text| builder.set_text(name, text))?;
        }
        let Some((_, json)) = &self.json else { return Ok(()) };
        for (key, value) in Object::parse(&json::replace_non_finite(json))?.members() {
            let is_taken = RESERVED.contains(&key)
                || builder.is_set(key)
                || key == "duration" && !value.parse().is_ok_and(f64::is_finite);
            match is_taken {
                true => json::set(builder, &format!("json_{key}"), value)?,
                false => json::set(builder, key, value)?,
            }
        }
        Ok(())
    }
}

fn starts_with_numbers(line: &str) -> bool {
    line.split_whitespace().take(2).filter(|word| word.parse::<f64>().is_ok()).count() == 2
}

/// Whether a text is several lines of times and labels, as HTK's and Festival's `.lab` files are.
/// With `in_whole_numbers`, only times without a fraction count, which Audacity never writes.
fn is_alignment(text: &str, in_whole_numbers: bool) -> bool {
    let mut lines = text.lines().filter(|line| !matches!(line.trim(), "" | "#"));
    let is_timed = |line: &str| {
        let mut words = line.split_whitespace();
        starts_with_numbers(line)
            && (!in_whole_numbers
                || words.nth(1).is_some_and(|end| end.len() > 5 && end.parse::<u64>().is_ok()))
    };
    lines.clone().nth(1).is_some() && lines.all(is_timed)
}
