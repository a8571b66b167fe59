//! Lhotse's recordings, supervisions and cuts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use wavefeed_files::{is_file, within};
use wavefeed_tensor::AudioRef;

use crate::error::{ManifestError, Problem, Result, quoted};
use crate::syntax::json::{self, Object};
use crate::syntax::pipe;
use crate::syntax::text::Head;
use crate::table::{ClipTableBuilder, Table, TableBuilder, roles};
use crate::{Input, Purpose, ReadContext};

/// What a manifest lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Recordings,
    Supervisions,
    Cuts,
    Features,
}

/// The kind of manifest that starts with this record, if it is Lhotse's.
pub(super) fn kind(first: &Object<'_>) -> Option<Kind> {
    let has = |keys: &[&str]| keys.iter().all(|key| first.raw(key).is_some());
    if first.members().any(|(key, _)| roles::names_paths(key) && key != "storage_path") {
        None
    } else if has(&["supervisions"])
        || first.raw("type").is_some_and(|name| name.ends_with("Cut\""))
    {
        Some(Kind::Cuts)
    } else if has(&["sources", "sampling_rate"]) {
        Some(Kind::Recordings)
    } else if has(&["storage_type"]) {
        Some(Kind::Features)
    } else {
        has(&["id", "recording_id", "start", "duration"]).then_some(Kind::Supervisions)
    }
}

fn kind_of_file(path: &Path) -> Result<Option<Kind>> {
    let head = if is_file(path)? { Head::if_readable(path)? } else { None };
    Ok(head.and_then(|head| kind(&json::first_object(&json::replace_non_finite(head.text()))?)))
}

/// The first of cuts, supervisions and recordings that a folder holds under Lhotse's usual names.
pub(super) fn manifest_in(folder: &Path) -> Result<Option<PathBuf>> {
    let names = ["cuts", "supervisions", "recordings"]
        .into_iter()
        .cartesian_product(["jsonl.gz", "jsonl", "json.gz", "json"]);
    for path in names.map(|(name, suffix)| folder.join(format!("{name}.{suffix}"))) {
        if kind_of_file(&path)?.is_some() {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// If the inputs include supervisions, removes and returns the recording manifests, which then only
/// say where the supervisions' audio is.
pub(crate) fn take_recordings(
    inputs: &mut Vec<Input>,
    working_directory: &Path,
) -> Result<Vec<PathBuf>> {
    let path_of = |input: &Input| match input {
        Input::Path(source) if inputs.len() > 1 => Some(within(working_directory, &source.path)),
        _ => None,
    };
    let paths = inputs.iter().map(path_of).collect_vec();
    let kinds: Vec<_> =
        paths.iter().map(|path| path.as_deref().map_or(Ok(None), kind_of_file)).try_collect()?;
    let mut recordings = Vec::new();
    if kinds.contains(&Some(Kind::Supervisions)) {
        let mut taken = paths
            .into_iter()
            .zip(kinds)
            .map(|(path, kind)| path.filter(|_| kind == Some(Kind::Recordings)));
        inputs.retain(|_| taken.next().flatten().map(|path| recordings.push(path)).is_none());
    }
    Ok(recordings)
}

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let mut clips = ClipTableBuilder::default();
    // Detection fails if the first record is longer than `Head`, and only a cut can be that long.
    match kind_of_file(path)?.unwrap_or(Kind::Cuts) {
        Kind::Recordings => {
            json::records(path, |record| add_recording(&mut clips, record.line, &record.object))?
        }
        Kind::Cuts => {
            json::records(path, |record| add_cut(&mut clips, record.line, &record.object))?
        }
        Kind::Supervisions => match recordings_for(path, context)? {
            Some(recordings) => json::records(path, |record| {
                add_supervision(&mut clips, record.line, &record.object, &recordings)
            })?,
            None if context.purpose == Purpose::Join => return json::read(path),
            None => {
                let problem = "supervisions do not say where their audio is, and no manifest of recordings lies beside them; \
                               give that as another source";
                return Err(ManifestError::in_file(path, problem));
            }
        },
        Kind::Features if context.purpose == Purpose::Join => return json::read(path),
        Kind::Features => {
            return Err(ManifestError::in_file(
                path,
                "it lists Lhotse features, not audio; name the recordings or the cuts",
            ));
        }
    }
    clips.finish(path, context)
}

#[derive(Debug, Deserialize)]
struct Recording {
    sources: Vec<AudioSource>,
    transforms: Option<Vec<Transform>>,
}

#[derive(Debug, Deserialize)]
struct AudioSource {
    #[serde(rename = "type")]
    kind: String,
    channels: Vec<u32>,
    source: Value,
}

#[derive(Debug, Deserialize)]
struct Transform {
    name: String,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a channel's number or a list of them")]
enum Channels {
    One(u32),
    Several(Vec<u32>),
}

impl Recording {
    fn of(record: &Object<'_>) -> Result<Self, Problem> {
        Ok(Self { sources: record.require("sources")?, transforms: record.get("transforms")? })
    }

    /// A reference to the given channels, or to all channels if none are given.
    fn audio(&self, channels: Option<Channels>) -> Result<AudioRef<'_>, Problem> {
        if let Some(Transform { name }) = self.transforms.iter().flatten().next() {
            return Err(format!(
                "the transform {} is not applied; remove it from the recording and do it in the recipe",
                quoted(name)
            ));
        }
        let wanted = match channels {
            Some(Channels::One(channel)) => vec![channel],
            Some(Channels::Several(channels)) => channels,
            None => self.sources.iter().flat_map(|source| source.channels.clone()).collect(),
        };
        let holds_some =
            |source: &&AudioSource| source.channels.iter().any(|channel| wanted.contains(channel));
        let source = match self.sources.iter().filter(holds_some).at_most_one() {
            Ok(source) => source.ok_or_else(|| format!("the recording has no channel {wanted:?}"))?,
            Err(_) => return Err("a recording with a source for each channel is not supported; merge the files, or list cuts of one channel".into()),
        };
        let mut audio = match (source.kind.as_str(), source.source.as_str()) {
            ("file", Some(path)) => AudioRef::file(path),
            ("command", Some(command)) => pipe::parse_command(command)?,
            (other, _) => {
                return Err(format!(
                    "a source of type {} is not supported; save the audio as files",
                    quoted(other)
                ));
            }
        };
        if wanted != source.channels {
            let index =
                wanted.iter().exactly_one().ok().and_then(|wanted| {
                    source.channels.iter().position(|channel| channel == wanted)
                });
            let index = index.ok_or_else(|| {
                format!(
                    "taking channels {wanted:?} of {:?} is not supported; take one, or all",
                    source.channels
                )
            })?;
            pipe::pick_channel(&mut audio, &index.to_string(), 0)?;
        }
        Ok(audio)
    }

    /// A reference to the segment that a supervision or a cut covers.
    fn part(&self, record: &Object<'_>) -> Result<AudioRef<'_>, Problem> {
        let channels = record.get("channel")?.unwrap_or(Channels::One(0));
        let (start, duration) = (Some(record.require("start")?), Some(record.require("duration")?));
        Ok(AudioRef { start, duration, ..self.audio(Some(channels))? })
    }
}

/// The recordings given as sources, or else those in the file named like the supervisions.
fn recordings_for(
    supervisions: &Path,
    context: &ReadContext,
) -> Result<Option<HashMap<String, Recording>>> {
    let name = supervisions.file_name().unwrap_or_default().to_string_lossy();
    let beside = supervisions.with_file_name(name.replace("supervision", "recording"));
    let paths = match context.recordings.as_slice() {
        [] if kind_of_file(&beside)? == Some(Kind::Recordings) => &[beside],
        [] => return Ok(None),
        given if given.contains(&beside) => &[beside],
        given => given,
    };
    let mut recordings = HashMap::new();
    for path in paths {
        json::records(path, |record| {
            let id = record.object.text("id")?;
            match recordings.insert(id.to_string(), Recording::of(&record.object)?) {
                Some(_) => Err(format!("the recording {} is listed twice; keep one", quoted(&id))),
                None => Ok(()),
            }
        })?;
    }
    Ok(Some(recordings))
}

/// Copies a record's members to the current row, except those already set or listed in `except`.
fn copy(record: &Object<'_>, builder: &mut TableBuilder, except: &[&str]) -> Result<(), Problem> {
    for (key, value) in record.members() {
        if !except.contains(&key) && !builder.is_set(key) {
            json::set(builder, key, value)?;
        }
    }
    Ok(())
}

fn add_recording(
    clips: &mut ClipTableBuilder,
    line: usize,
    record: &Object<'_>,
) -> Result<(), Problem> {
    let builder = clips.push(line, &record.text("id")?, &Recording::of(record)?.audio(None)?)?;
    copy(record, builder, &["sources", "transforms"])
}

fn add_supervision(
    clips: &mut ClipTableBuilder,
    line: usize,
    record: &Object<'_>,
    recordings: &HashMap<String, Recording>,
) -> Result<(), Problem> {
    let id = record.text("recording_id")?;
    let recording = recordings
        .get(&*id)
        .ok_or_else(|| format!("the recording {} is not among the recordings", quoted(&id)))?;
    copy(record, clips.push(line, &record.text("id")?, &recording.part(record)?)?, &[])
}

fn add_cut(clips: &mut ClipTableBuilder, line: usize, cut: &Object<'_>) -> Result<(), Problem> {
    let kind: String = cut
        .get("type")?
        .unwrap_or_else(|| if cut.raw("tracks").is_some() { "MixedCut" } else { "Cut" }.to_owned());
    if !["Cut", "MonoCut", "MultiCut"].contains(&kind.as_str()) {
        return Err(format!(
            "a cut of type {} is not supported; list its tracks as cuts, and mix or pad in the recipe",
            quoted(&kind)
        ));
    }
    let recording: Object<'_> = cut.get("recording")?.ok_or(
        "the cut has no recording, and stored features are not read; give cuts with audio",
    )?;
    let builder = clips.push(line, &cut.text("id")?, &Recording::of(&recording)?.part(cut)?)?;
    copy(cut, builder, &["recording", "type"])?;
    if !builder.is_set("recording_id") {
        builder.set_text("recording_id", &recording.text("id")?)?;
    }
    merge_supervisions(builder, cut.get("supervisions")?.unwrap_or_default())
}

/// Sets a cut's `text` to its supervisions' texts in time order, and copies every other field on
/// which all supervisions agree.
fn merge_supervisions(
    builder: &mut TableBuilder,
    supervisions: Vec<Object<'_>>,
) -> Result<(), Problem> {
    let mut timed: Vec<(f64, _)> = supervisions
        .into_iter()
        .map(|each| Ok::<_, Problem>((each.require("start")?, each)))
        .try_collect()?;
    timed.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let texts: Vec<_> = timed
        .iter()
        .filter(|(_, each)| each.raw("text").is_some())
        .map(|(_, each)| each.text("text"))
        .try_collect()?;
    if !texts.is_empty() && !builder.is_set("text") {
        builder.set_text("text", &texts.join(" "))?;
    }
    for (key, value) in timed.iter().take(1).flat_map(|(_, first)| first.members()) {
        if !builder.is_set(key) && timed.iter().all(|(_, each)| each.raw(key) == Some(value)) {
            json::set(builder, key, value)?;
        }
    }
    Ok(())
}
