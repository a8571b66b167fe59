//! Lhotse's recordings, supervisions and cuts.

mod cuts;
mod recording;
pub(super) mod shar;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use wavefeed_files::{is_file, within};

use self::recording::Recording;
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::syntax::json::{self, Object};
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
        Kind::Cuts => return cuts::read(path, context),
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
    let builder = clips.push(line, &record.text("id")?, &Recording::of(record)?.whole()?)?;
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
