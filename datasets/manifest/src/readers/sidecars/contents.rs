//! Reads the sidecars of one recording.

use itertools::Itertools;

use super::{Kind, Sidecar};
use crate::ManifestFormat;
use crate::error::{ManifestError, Problem, Result};
use crate::readers::files::Files;
use crate::readers::segments::{Segments, is_label};
use crate::syntax::json::{self, Object};
use crate::syntax::text::{self, one_line};
use crate::table::TableBuilder;

/// JSON keys that describe where a clip was cut from. They must not replace the standard columns.
const RESERVED: &[&str] = &["id", "audio", "path", "start", "source", "folder"];

/// JSON keys for the text and times of a whole recording, which are not true of its segments.
const WHOLE_RECORDING: &[&str] = &[
    "text",
    "original_text",
    "normalized_text",
    "transcript",
    "transcription",
    "sentence",
    "start",
    "end",
    "offset",
    "duration",
];

/// What a recording's sidecars hold.
#[derive(Debug, Default)]
pub(super) struct Contents<'a> {
    pub(super) segments: Option<(Sidecar<'a>, Segments)>,
    text: Option<String>,
    original_text: Option<String>,
    pub(super) json: Option<(&'a str, String)>,
    /// A file of phone or word times in a form that is not read.
    pub(super) alignment: Option<&'a str>,
}

impl<'a> Contents<'a> {
    /// Reads one recording's sidecars, given in order of preference.
    pub(super) fn read(files: &Files, sidecars: &[Sidecar<'a>]) -> Result<Self> {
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
                || sidecar.kind != Kind::Json && contents.segments.is_some()
            {
                continue;
            }
            let (file, text) = (files.folder.join(sidecar.name), files.sidecar(sidecar.name)?);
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
                if !segments.is_empty() {
                    contents = Self {
                        segments: Some((sidecar, segments)),
                        json: contents.json,
                        ..Self::default()
                    };
                }
                continue;
            }
            match sidecar.kind {
                Kind::Json if text.trim_start().starts_with('{') => {
                    contents.json = Some((sidecar.name, text.into_owned()));
                }
                Kind::Json => files.mark_unread(sidecar.name),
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

    pub(super) fn add_rows(&self, builder: &mut TableBuilder, file: &str) -> Result<(), Problem> {
        let json = self.json.as_ref().map(|(_, json)| json::replace_non_finite(json));
        let object = json.as_deref().map(Object::parse).transpose()?;
        let mut fields = object.iter().flat_map(|object| object.members()).collect_vec();
        if let Some((sidecar, segments)) = &self.segments {
            fields.retain(|(key, value)| !is_about_whole_recording(key, value));
            return segments.add_rows(builder, Some(file), sidecar.language, |builder| {
                set_fields(builder, &fields)
            });
        }
        builder.start_row(0)?;
        builder.set_text("path", file)?;
        let text = self.text.as_ref().or(self.original_text.as_ref());
        for (name, text) in [("text", text), ("original_text", self.original_text.as_ref())] {
            text.into_iter().try_for_each(|text| builder.set_text(name, text))?;
        }
        set_fields(builder, &fields)
    }
}

/// Whether a JSON member is the recording's text or times, or a list of objects such as Whisper's
/// `segments` and `words`.
fn is_about_whole_recording(key: &str, value: &str) -> bool {
    WHOLE_RECORDING.iter().any(|name| name.eq_ignore_ascii_case(key))
        || value.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'))
}

fn set_fields(builder: &mut TableBuilder, fields: &[(&str, &str)]) -> Result<(), Problem> {
    for &(key, value) in fields {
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

fn starts_with_numbers(line: &str) -> bool {
    line.split_whitespace().take(2).filter(|word| word.parse::<f64>().is_ok()).count() == 2
}

/// Whether a text is several lines of times and labels, as HTK's and Festival's `.lab` files are.
/// With `in_whole_numbers`, only times without a fraction count, which Audacity never writes.
pub(in crate::readers) fn is_alignment(text: &str, in_whole_numbers: bool) -> bool {
    let mut lines = text.lines().filter(|line| !matches!(line.trim(), "" | "#"));
    let is_timed = |line: &str| {
        let mut words = line.split_whitespace();
        starts_with_numbers(line)
            && (!in_whole_numbers
                || words.nth(1).is_some_and(|end| end.len() > 5 && end.parse::<u64>().is_ok()))
    };
    lines.clone().nth(1).is_some() && lines.all(is_timed)
}
