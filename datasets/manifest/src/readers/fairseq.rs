//! fairseq's lists for wav2vec, and its tables for speech-to-text.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, StringArray, StringBuilder, UInt64Array};
use itertools::Itertools;
use wavefeed_files::{File, UnlessOutage, is_file, within};

use crate::ReadContext;
use crate::error::{ManifestError, Result};
use crate::parted::Column;
use crate::strings::append;
use crate::syntax::delimited::{self, Quoting};
use crate::syntax::text::{self, Head};
use crate::table::{Kind, Table, TableBuilder, references, roles, samples};

/// Files with a line for each row of a wav2vec list, and the columns that they become.
const LABELS: [(&str, &str); 4] = [("wrd", "text"), ("ltr", "ltr"), ("phn", "phn"), ("km", "km")];

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let has_header =
        Head::of(path)?.lines().take(10).any(|(_, line)| line.to_lowercase().contains("n_frames"));
    if has_header { speech_to_text(path, context) } else { wav2vec(path, context) }
}

/// Reads a wav2vec list: a root folder on the first line, then a path and a sample count per line.
fn wav2vec(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let (mut builder, mut root) = (TableBuilder::default(), None);
    text::lines(path, |line, text| {
        if root.is_none() {
            root = Some(text.replace('\\', "/"));
            return Ok(());
        }
        let fields =
            text.split_once('\t').filter(|(_, samples)| samples.trim().parse::<u64>().is_ok());
        let (file, samples) = fields.ok_or("expected a path, a tab and a number of samples")?;
        builder.start_row(line)?;
        builder.set_text("path", file.trim_end())?;
        builder.set("num_samples", samples.trim(), Kind::Number)
    })?;
    let mut table = builder.finish(path)?;
    let stated = |base: &Path| within(base, Path::new(root.as_deref().unwrap_or_default()));
    let bases = context.candidates(&table.base);
    // `--root` replaces the first line, which often names a folder of another machine.
    let candidates = bases.iter().map(|base| stated(base)).collect_vec();
    let candidates = context.root.iter().cloned().chain(candidates).collect();
    roles::attach_audio_in(&mut table, candidates, context)?;
    for (suffix, column) in LABELS {
        let labels = path.with_extension(suffix);
        if is_file(&labels)? {
            let labels = read_labels(&labels, table.rows())?;
            table.set_whole_text(column, labels)?;
        }
    }
    Ok(table)
}

fn read_labels(path: &Path, rows: usize) -> Result<StringArray> {
    let (mut labels, mut lines) = (StringBuilder::new(), 0);
    text::all_lines(path, |line, text| {
        // A blank line is an empty label, except after the last row.
        if line <= rows || !text.trim().is_empty() {
            lines = line;
            append(&mut labels, &[text.trim()]).map_err(|error| error.to_string())?;
        }
        Ok(())
    })?;
    if lines != rows {
        let problem = format!(
            "it has {lines} lines for {rows} recordings, so they cannot be matched; write one line for each"
        );
        return Err(ManifestError::in_file(path, problem));
    }
    Ok(labels.finish())
}

/// Reads a table whose `audio` is a path, `file.zip:offset:bytes` or `file.wav:start:samples`.
fn speech_to_text(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let mut table = delimited::read(path, &['\t'], Quoting::Never)?;
    for (_, column) in table.columns.iter_mut().filter(|(name, _)| name.ends_with("text")) {
        if let Some(texts) = column.texts() {
            let unescaped = |texts: StringArray| texts.iter().map(|it| it.map(unescape)).collect();
            *column = texts.map::<StringArray>(unescaped).into();
        }
    }
    let written = table.require("audio")?.whole()?;
    let (files, slices): (Vec<_>, Vec<_>) =
        written.iter().map(|audio| audio.map(split_slice).unzip()).unzip();
    table.set_whole_text("audio", files.iter().copied().collect())?;
    roles::attach_audio(&mut table, context)?;

    let is_zip = |row: usize| files[row].is_some_and(|file| file.to_lowercase().ends_with(".zip"));
    let slices = |zipped: bool| {
        slices
            .iter()
            .enumerate()
            .map(move |(row, slice)| slice.flatten().filter(|_| is_zip(row) == zipped))
    };
    let mut audio = table.columns["audio"].clone();
    if let Some(slice) = slices(true).next()
        && let Some(file) = audio.at(0)?.0.as_struct()["path"].as_string::<i32>().iter().next()
        && file.map_or(Ok(false), |file| holds_features(file, slice))?
    {
        return Err(table.invalid_row(
            0,
            "`audio` holds .npy features, not waveforms; prepare the corpus with --use-audio-input",
        ));
    }
    let (offsets, sizes): (Vec<_>, Vec<_>) = slices(true).map(Option::unzip).unzip();
    for (field, values) in [("offset", offsets), ("size", sizes)] {
        let values = Column::shelved(&table.parts, Arc::new(UInt64Array::from(values)))?;
        audio = references::with(&audio, field, values);
    }
    table.set("audio", audio);
    let ranges = slices(false)
        .map(|slice| slice.map(|(start, length)| (start as f64, start as f64 + length as f64)))
        .collect_vec();
    if ranges.iter().any(Option::is_some) {
        samples::cut(&mut table, &ranges)?;
    }
    Ok(table)
}

fn split_slice(audio: &str) -> (&str, Option<(u64, u64)>) {
    let sliced = audio.rsplitn(3, ':').collect_tuple().and_then(
        |(length, start, file): (&str, &str, &str)| {
            Some((file, Some((start.parse().ok()?, length.parse().ok()?))))
        },
    );
    sliced.unwrap_or((audio, None))
}

fn holds_features(file: &str, slice: Option<(u64, u64)>) -> Result<bool> {
    let mut magic = [0; 6];
    if let Some((offset, _)) = slice {
        let start = File::open_part(file.as_ref(), offset, 6);
        start.and_then(|start| start.read_exact_at(&mut magic, 0)).ok_unless_outage()?;
    }
    Ok(file.ends_with(".npy") || &magic == b"\x93NUMPY")
}

fn unescape(text: &str) -> String {
    text.split("\\\\").map(|part| part.replace("\\\"", "\"")).join("\\")
}
