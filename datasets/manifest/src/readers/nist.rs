//! NIST's time marks: speaker turns (RTTM), words (CTM) and scored regions (UEM).

use std::path::Path;

use itertools::Itertools;

use crate::error::{Problem, Result};
use crate::syntax::text;
use crate::table::{Kind, Table, TableBuilder, roles, times};
use crate::{ManifestFormat, Purpose, ReadContext};

const RTTM: &[&str] = &[
    "type",
    "recording_id",
    "channel",
    "start",
    "duration",
    "word",
    "subtype",
    "speaker",
    "confidence",
    "lookahead",
];
const CTM: &[&str] = &["recording_id", "channel", "start", "duration", "word", "confidence"];
const UEM: &[&str] = &["recording_id", "channel", "start", "end"];

/// Reads the marks as a table to join or, for a source, as segments of the recordings next to it.
pub(super) fn read(
    path: &Path,
    format: ManifestFormat,
    context: &mut ReadContext,
) -> Result<Table> {
    let (names, required) = match format {
        ManifestFormat::Rttm => (RTTM, 8),
        ManifestFormat::Ctm => (CTM, 5),
        _ => (UEM, 4),
    };
    let mut builder = TableBuilder::default();
    for name in ["recording_id", "start", "duration"].iter().chain(&names[required - 1..required]) {
        builder.declare(name).ok();
    }
    text::lines(path, |line, text| {
        let words = text.split_whitespace().collect_vec();
        // Comments and `SPKR-INFO` lines have no times.
        if text.starts_with(";;") || words.first() == Some(&"SPKR-INFO") {
            return Ok(());
        }
        if !(required..=names.len()).contains(&words.len()) {
            return Err(format!(
                "the line has {} fields; expected {}",
                words.len(),
                names[..required].join(", ")
            ));
        }
        builder.start_row(line)?;
        add_mark(&mut builder, names, &words)
    })?;
    let mut table = builder.finish(path)?;
    times::times_to_seconds(&mut table)?;
    if context.purpose == Purpose::Manifest && table.rows() > 0 {
        let Some(paths) = context.find_named(&table.base, &table.require("recording_id")?)? else {
            return Err(table.invalid("no recording that it names is beside it; name their folder with --root, or join the file with --table"));
        };
        table.set("path", paths);
        roles::attach_audio(&mut table, context)?;
    }
    Ok(table)
}

fn add_mark(builder: &mut TableBuilder, names: &[&str], words: &[&str]) -> Result<(), Problem> {
    let mut start = 0.0;
    for (&name, &word) in names.iter().zip(words).filter(|(_, word)| **word != "<NA>") {
        match name {
            "start" | "duration" | "end" => {
                let seconds = times::parse_seconds(word)?;
                builder.set_seconds(name, seconds)?;
                match name {
                    "start" => start = seconds,
                    "end" => builder.set_seconds("duration", times::between(start, seconds))?,
                    _ => {}
                }
            }
            "confidence" | "lookahead" => builder.set(name, word, Kind::Untyped)?,
            // `channel` stays text and selects no channel: files number it from 0, from 1 or from
            // A.
            _ => builder.set_text(name, word)?,
        }
    }
    Ok(())
}
