//! Kaldi data folders.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use indexmap::map::Entry;
use itertools::Itertools;
use wavefeed_files::{File, Outage, first_file};
use wavefeed_tensor::{AudioColumn, AudioRef};

use crate::ReadContext;
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::parted::Column;
use crate::paths::{folder_of, plain_name};
use crate::syntax::pipe;
use crate::syntax::text::{self, first_word};
use crate::table::{ClipTableBuilder, Kind, Table, TableBuilder, references, times};

/// The kind of id that starts each line of a file.
#[derive(Clone, Copy, PartialEq)]
enum Key {
    Utterance,
    Speaker,
    Recording,
}

/// The files that become columns, besides any other `utt2NAME`. Earlier files take precedence.
const FIELDS: &[(&str, &str, Key, Kind)] = &[
    ("text", "text", Key::Utterance, Kind::Text),
    ("utt2spk", "speaker", Key::Utterance, Kind::Text),
    ("utt2lang", "language", Key::Utterance, Kind::Text),
    ("spk2gender", "gender", Key::Speaker, Kind::Text),
    ("utt2dur", "duration", Key::Utterance, Kind::Untyped),
    ("reco2dur", "duration", Key::Recording, Kind::Untyped),
];

/// Maps each line's first word to the line number and the parsed rest of the line.
type Entries<T> = IndexMap<String, (usize, T)>;

struct Field {
    column: String,
    key: Key,
    kind: Kind,
    values: Entries<String>,
}

/// One of a data folder's files, gzipped or not.
pub(super) fn file_in(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    Ok(first_file([folder.join(name), folder.join(format!("{name}.gz"))])?)
}

/// Reads the data folder of a `wav.scp`. An scp file with another name is read by itself.
pub(super) fn read(scp: &Path, context: &mut ReadContext) -> Result<Table> {
    let recordings = entries(scp, recording)?;
    let folder = Some(folder_of(scp)).filter(|_| plain_name(scp) == "wav.scp");
    let fields = folder.map(fields).transpose()?.unwrap_or_default();
    let segments = folder.map_or(Ok(None), |folder| file_in(folder, "segments"))?;

    let mut clips = ClipTableBuilder::default();
    if let Some(segments) = &segments {
        text::lines(segments, |line, text| {
            let (id, recording, audio) = segment(text, &recordings)?;
            let builder = clips.push(line, id, &audio)?;
            builder.set_text("recording_id", recording)?;
            set_fields(builder, &fields, id, None)
        })?;
    } else {
        for (id, (line, audio)) in &recordings {
            let added = clips
                .push(*line, id, audio)
                .and_then(|builder| set_fields(builder, &fields, id, Some(id)));
            added.map_err(|problem| ManifestError::at_line(scp, *line, problem))?;
        }
    }
    let mut table = clips.finish(segments.as_deref().unwrap_or(scp), context)?;
    let with_text = match table.get("text") {
        Some(texts) => table.rows() - texts.null_rows().count()?,
        None => 0,
    };
    if let Some(texts) =
        fields.iter().find(|field| field.column == "text" && field.values.len() > with_text)
    {
        let count = texts.values.len() - with_text;
        context.warn(
            folder_of(scp).display(),
            format_args!("lines of `text` that name no utterance are left out (lines: {count})"),
        );
    }
    set_ark_sizes(&mut table)?;
    Ok(table)
}

fn entries<T>(path: &Path, parse: impl Fn(&str) -> Result<T, Problem>) -> Result<Entries<T>> {
    let mut entries = Entries::new();
    text::lines(path, |line, text| {
        let (key, rest) = first_word(text);
        match entries.entry(key.to_owned()) {
            Entry::Occupied(first) => Err(format!(
                "the id {} is already on line {}; keep one",
                quoted(key),
                first.get().0
            )),
            Entry::Vacant(entry) => parse(rest).map(|value| _ = entry.insert((line, value))),
        }
    })?;
    Ok(entries)
}

fn recording(text: &str) -> Result<AudioRef<'static>, Problem> {
    let archived =
        text.rsplit_once(':').and_then(|(file, offset)| Some((file, offset.parse().ok()?)));
    match archived {
        _ if text.is_empty() => Err("expected an id and then a path".into()),
        _ if text.ends_with('|') => pipe::parse_command(text),
        Some((file, offset)) => {
            Ok(AudioRef { offset: Some(offset), ..AudioRef::file(file.to_owned()) })
        }
        None => Ok(AudioRef::file(text.to_owned())),
    }
}

fn fields(folder: &Path) -> Result<Vec<Field>> {
    let listed = wavefeed_files::list(folder).map_err(ManifestError::io(folder))?;
    let names = listed.iter().map(|entry| plain_name(&entry.path)).collect_vec();
    let others = names
        .iter()
        .sorted()
        .dedup()
        .filter(|name| !name.contains('.') && FIELDS.iter().all(|(known, ..)| known != name));
    let others = others.filter_map(|name| {
        Some((name.as_str(), name.strip_prefix("utt2")?, Key::Utterance, Kind::Untyped))
    });
    let mut fields = Vec::new();
    for (name, column, key, kind) in FIELDS.iter().copied().chain(others) {
        if let Some(path) = file_in(folder, name)? {
            fields.push(Field {
                column: column.to_owned(),
                key,
                kind,
                values: entries(&path, |rest| Ok(rest.to_owned()))?,
            });
        }
    }
    Ok(fields)
}

/// Parses a line of `segments` into the utterance id, the recording id and the audio reference.
fn segment<'a>(
    text: &'a str,
    recordings: &Entries<AudioRef<'static>>,
) -> Result<(&'a str, &'a str, AudioRef<'static>), Problem> {
    let words = text.split_whitespace().collect_vec();
    let (&[id, recording, start, end, ref channel @ ..], ..=5) = (words.as_slice(), words.len())
    else {
        return Err(
            "expected an utterance, a recording, a start, an end and perhaps a channel".into()
        );
    };
    let Some((_, whole)) = recordings.get(recording) else {
        return Err(format!("the recording {} is not in wav.scp", quoted(recording)));
    };
    let (start, end) = (times::parse_seconds(start)?, times::parse_seconds(end)?);
    let mut audio = AudioRef {
        start: Some(start),
        duration: (end != -1.0).then(|| times::between(start, end)),
        ..whole.clone()
    };
    channel.iter().try_for_each(|channel| pipe::pick_channel(&mut audio, channel, 0))?;
    Ok((id, recording, audio))
}

/// Sets an utterance's fields. Per-recording fields apply only if it is the whole recording.
fn set_fields(
    builder: &mut TableBuilder,
    fields: &[Field],
    utterance: &str,
    recording: Option<&str>,
) -> Result<(), Problem> {
    let mut speaker = None;
    for field in fields {
        let key = match field.key {
            Key::Utterance => Some(utterance),
            Key::Speaker => speaker,
            Key::Recording => recording,
        };
        if let Some((_, value)) =
            key.and_then(|key| field.values.get(key)).filter(|_| !builder.is_set(&field.column))
        {
            builder.set(&field.column, value, field.kind)?;
            speaker = speaker.or((field.column == "speaker").then_some(value.as_str()));
        }
    }
    Ok(())
}

/// `file.ark:24` gives no size, so this reads the size from the WAV header at that offset.
fn set_ark_sizes(table: &mut Table) -> Result<()> {
    let Some(references) = table.audio() else { return Ok(()) };
    let size = |row, audio: Option<AudioRef<'_>>| {
        let Some((offset, audio)) = audio.and_then(|audio| Some((audio.offset?, audio))) else {
            return Ok(None);
        };
        let mut header = [0; 8];
        let file = File::open_part(Path::new(&*audio.path), offset, 8);
        match (file.and_then(|file| file.read_exact_at(&mut header, 0)), header) {
            (Err(cause), _) if cause.kind() == ErrorKind::NotFound => Ok(Some(0)),
            (Err(cause), _) if let Some(outage) = Outage::of(&cause) => Err(outage.into()),
(Ok(()), [b'R', b'I', b'F', b'F', size @ ..]) => Ok(Some(u64::from(u32::from_le_bytes(size)) + 8)),
            _ => Err(table.invalid_row(row, format_args!("{audio} has no WAV at byte {offset}; archives of features or FLAC are not supported"))),
        }
    };
    let sizes = references.with_first_rows().store(|(first, part)| {
        let column = AudioColumn::new(&part);
        let sizes = (0..part.len()).map(|row| size(first + row, column.and_then(|it| it.get(row))));
        Ok(Arc::new(UInt64Array::from(sizes.collect::<Result<Vec<_>>>()?)) as ArrayRef)
    })?;
    table.set("audio", references::with(references, "size", Column::new(DataType::UInt64, sizes)));
    Ok(())
}
