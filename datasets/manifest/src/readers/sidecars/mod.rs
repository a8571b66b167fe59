//! Sidecars: the transcripts, JSON fields and segment files that lie beside a folder's recordings.

mod contents;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use wavefeed_files::{is_remote, try_concurrently};

use self::contents::Contents;
pub(super) use self::contents::is_alignment;
use super::files::{Files, of_files};
use super::segments::split_language;
use crate::ReadContext;
use crate::error::{ManifestError, Result};
use crate::paths::stem;
use crate::table::{Table, TableBuilder, references, times};

/// How many recordings' sidecars are in memory at once.
const BATCH: usize = 1024;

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
    let paths = read.require("path")?.whole()?;
    let mut table = of_files(&files.folder, &paths.iter().flatten().collect_vec())?;
    for (name, column) in &read.columns {
        table.set_whole(name, column.whole()?)?;
    }
    if table.has("start") {
        let (start, duration) =
            (times::seconds(&table, "start")?, times::seconds(&table, "duration")?);
        // A duration from JSON has no start, and only describes its recording.
        let length = start.combine(&duration, Option::and);
        table.set("audio", references::with_times(&table.columns["audio"], start, length));
    }
    Ok(table)
}
