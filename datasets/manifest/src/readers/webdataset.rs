//! Tar archives, as WebDataset's samples or as plain files.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use arrow::array::StringArray;
use indexmap::IndexMap;
use itertools::Itertools;
use wavefeed_files::File;
use wavefeed_tensor::AudioRefBuilder;

use super::layouts::Corpus;
use super::sidecars::is_alignment;
use crate::ReadContext;
use crate::error::{ManifestError, Problem, Result};
use crate::parted::Parts;
use crate::paths::is_audio;
use crate::syntax::json::{self, Object};
use crate::syntax::tar::{self, Member};
use crate::syntax::text::{MAX_LINE, decoded, one_line};
use crate::table::{Kind, Table, TableBuilder, times};

/// With more distinct audio suffixes than this, the suffixes are parts of file names, not fields.
const MAX_RECORDINGS: usize = 64;

/// The suffixes that give `text` to a sample that has none, in order of preference.
const TRANSCRIPTS: [&str; 3] = ["normalized.txt", "lab", "original.txt"];

const AS_FILES: &str = "if each file is a clip of its own, add --manifest-format folder";

/// Reads every audio file in an archive as its own clip, as for a folder.
pub(super) fn read_files(path: &Path) -> Result<Table> {
    let (archive, mut members) = (path.to_string_lossy(), tar::members(path)?);
    members.retain(|member| is_audio(&member.name));
    let names = StringArray::from_iter_values(members.iter().map(|member| &member.name));
    let mut audio = AudioRefBuilder::default();
    members.iter().for_each(|member| audio.push(Some(&member.reference(&archive))));
    let mut table = Table::of_file(path, Parts::of_rows(members.len()));
    table.set_whole("audio", audio.finish())?;
    table.set_whole_text("path", names)?;
    table.locate_rows_by_path();
    Ok(table)
}

/// Splits a member's name at the first dot of its file name, into a key and a lowercase suffix.
fn split_name(member: &Member) -> Option<(&str, String)> {
    let name = &member.name;
    let start = name.rfind('/').map_or(0, |slash| slash + 1);
    let dot = start + name[start..].find('.').filter(|&dot| dot > 0)?;
    let is_metadata =
        name.split('/').next().is_some_and(|top| top.starts_with("__") && top.ends_with("__"));
    (!is_metadata).then(|| (&name[..dot], name[dot + 1..].to_lowercase()))
}

/// A member, with its key and its suffix.
type Named<'a> = (&'a str, String, &'a Member);

/// Groups members into samples by key, wherever they are in the archive. When a key's suffix comes
/// again, another sample with that key begins. An error holds a member that fits no sample.
fn samples(members: &[Member]) -> Result<Vec<Vec<Named<'_>>>, &Member> {
    let mut samples: Vec<Vec<Named<'_>>> = Vec::new();
    let (mut newest, mut taken, mut ranks) = (HashMap::new(), HashSet::new(), HashMap::new());
    let mut repeats = Vec::new();
    for member in members {
        let Some((key, suffix)) = split_name(member) else { continue };
        let next_rank = ranks.len();
        let rank = *ranks.entry(suffix.clone()).or_insert(next_rank);
        let index = newest.entry(key).or_insert(samples.len());
        if !taken.insert((*index, rank)) {
            repeats.push((*index, samples.len(), member));
            *index = samples.len();
            taken.insert((*index, rank));
        }
        samples.resize_with(samples.len().max(*index + 1), Vec::new);
        samples[*index].push((key, suffix, member));
    }
    // Every sample gets one order, so that the same kind of file is its `audio` and its `text`.
    for sample in &mut samples {
        sample.sort_by_key(|(_, suffix, _)| (!matches!(&**suffix, "txt" | "cls"), ranks[suffix]));
    }
    let suffixes = |index: usize| samples[index].iter().map(|(_, suffix, _)| suffix);
    match repeats.iter().find(|(earlier, later, _)| !suffixes(*earlier).eq(suffixes(*later))) {
        Some((_, _, member)) => Err(member),
        None => Ok(samples),
    }
}

/// Reads a row for each sample.
pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let (members, mut file) =
        (tar::members(path)?, File::open(path).map_err(ManifestError::io(path))?);
    let grouped = samples(&members).map_err(|member| {
        let problem = format!(
            "two files are called {}, and the other files of that key do not pair up with them; keep one",
            member.name
        );
        ManifestError::in_file(path, problem)
    })?;
    let (mut builder, mut samples, mut without_audio, mut binary) =
        (TableBuilder::default(), Vec::new(), Vec::new(), None);
    for sample in &grouped {
        let (key, _, first) = sample[0];
        let in_sample = |problem| {
            ManifestError::invalid(format_args!("{}, file {}", path.display(), first.name), problem)
        };
        let (recordings, fields): (Vec<_>, Vec<_>) =
            sample.iter().partition(|(_, _, member)| is_audio(&member.name));
        let Some((_, _, main)) = recordings.first() else {
            without_audio.push(first);
            continue;
        };
        let mut add_row = || {
            builder.start_row(0)?;
            builder.set_text("id", key)?;
            builder.set_text("path", &main.name)?;
            let mut transcripts = TRANSCRIPTS.map(|_| None);
            for (_, suffix, member) in &fields {
                match text_of(&mut file, member, suffix) {
                    Some(text) => {
                        add_field(&mut builder, suffix, &text)
                            .map_err(|problem| format!("{}: {problem}", member.name))?;
                        if let Some(rank) = TRANSCRIPTS.iter().position(|it| it == suffix) {
                            transcripts[rank] =
                                Some(text).filter(|text| !is_alignment(text, false));
                        }
                    }
                    None if matches!(suffix.as_str(), "json" | "txt") => {
                        return Err(format!("{} is not UTF-8 text of at most 32 MiB", member.name));
                    }
                    None => binary = binary.or(Some(*member)),
                }
            }
            match transcripts.into_iter().flatten().next() {
                Some(text) if !builder.is_set("text") => builder.set_text("text", &one_line(&text)),
                _ => Ok(()),
            }
        };
        let added = add_row();
        file.watch().check()?;
        added.map_err(in_sample)?;
        samples.push(
            recordings
                .into_iter()
                .map(|(_, suffix, member)| (suffix.as_str(), *member))
                .collect_vec(),
        );
    }
    if let Some(member) = without_audio.first() {
        context.warn(
            path.display(),
            format_args!(
                "samples without audio are left out, such as {} (samples: {})",
                member.name,
                without_audio.len()
            ),
        );
    }
    if let Some(member) = binary {
        context.warn(
            path.display(),
            format_args!(
                "files that are neither audio nor text are left out, such as {}",
                member.name
            ),
        );
    }
    let mut table = builder.finish(path)?;
    table.locate_rows_by_path();
    attach_audio(&mut table, path, &samples, context)?;
    let paths = samples.iter().map(|recordings| recordings[0].1.name.as_str()).collect_vec();
    let corpus = Corpus::of_paths("", &paths);
    if let Some(corpus) = corpus {
        corpus.describe_members(&mut table, &paths)?;
    }
    if let Some(member) = members.iter().find(|member| needs_unpacking(&member.name, corpus)) {
        context.warn(path.display(), format_args!("files such as {} give no text or segments inside a tar; unpack the tar and name its folder as the source", member.name));
    }
    table.roles.is_cut = true;
    times::apply_times(&mut table, &[], context)?;
    Ok(table)
}

/// Whether a file would give text or segments in a folder, and gives none in a tar.
fn needs_unpacking(name: &str, corpus: Option<Corpus>) -> bool {
    let suffix = name.rsplit('.').next().unwrap_or_default();
    ["srt", "vtt", "textgrid"].iter().any(|it| it.eq_ignore_ascii_case(suffix))
        || name.ends_with(".trans.txt")
        || match corpus {
            Some(Corpus::Vctk) => name.rsplit('/').nth(2) == Some("txt"),
            Some(Corpus::Audiobooks) => name.rsplit('/').next() == Some("transcripts.txt"),
            _ => false,
        }
}

/// Sets `audio` to each sample's first recording. If samples have several recordings, each
/// `KEY.NAME.wav` also becomes the column `NAME`.
fn attach_audio(
    table: &mut Table,
    path: &Path,
    samples: &[Vec<(&str, &Member)>],
    context: &mut ReadContext,
) -> Result<()> {
    let mut columns = IndexMap::from([(
        "audio".to_owned(),
        samples.iter().map(|recordings| Some(recordings[0].1)).collect_vec(),
    )]);
    if samples.iter().any(|recordings| recordings.len() > 1) {
        for (row, (suffix, member)) in samples
            .iter()
            .enumerate()
            .flat_map(|(row, recordings)| recordings.iter().map(move |recording| (row, recording)))
        {
            let name = suffix.rsplit_once('.').map_or(*suffix, |(name, _)| name).replace('.', "_");
            columns.entry(name).or_insert_with(|| vec![None; samples.len()])[row] = Some(member);
            if columns.len() > MAX_RECORDINGS {
                return Err(table.invalid(format_args!(
                    "its samples have over {MAX_RECORDINGS} kinds of recording; {AS_FILES}"
                )));
            }
        }
        if let Some(name) = columns.keys().find(|name| !name.starts_with(char::is_alphabetic)) {
            context.warn(path.display(), format_args!("files with one name up to the first dot are one sample, and {name:?} is a column; {AS_FILES}"));
        }
    }
    let archive = path.to_string_lossy();
    for (name, members) in columns {
        let mut audio = AudioRefBuilder::default();
        members.iter().for_each(|member| {
            audio.push(member.map(|member| member.reference(&archive)).as_ref())
        });
        let name = if table.has(&name) { format!("{name}_audio") } else { name };
        table.set_whole(&name, audio.finish())?;
    }
    Ok(())
}

fn text_of(file: &mut File, member: &Member, suffix: &str) -> Option<String> {
    let is_binary = ["npy", "npz", "pt", "pth", "pyd", "jpg", "png"]
        .iter()
        .any(|binary| suffix.rsplit('.').next() == Some(binary));
    file.seek(SeekFrom::Start(member.offset))
        .ok()
        .filter(|_| !is_binary && member.size <= MAX_LINE as u64)?;
    std::io::read_to_string(decoded(file.take(member.size))).ok()
}

fn add_field(builder: &mut TableBuilder, suffix: &str, text: &str) -> Result<(), Problem> {
    // A sample's own times and paths describe the recording that it was cut from, so they are
    // renamed and do not override the standard columns.
    let unused_name = |builder: &TableBuilder, name: &str| match name {
        _ if builder.is_set(name) || matches!(name, "audio" | "start") => {
            format!("{}_{name}", suffix.replace('.', "_"))
        }
        _ => name.to_owned(),
    };
    match suffix {
        "txt" => builder.set_text(&unused_name(builder, "text"), text.trim()),
        "cls" => builder.set(&unused_name(builder, "label"), text.trim(), Kind::Untyped),
        _ if suffix.rsplit('.').next() == Some("json") && text.trim_start().starts_with('{') => {
            Object::parse(&json::replace_non_finite(text))?
                .members()
                .try_for_each(|(key, value)| json::set(builder, &unused_name(builder, key), value))
        }
        _ => builder.set_text(&unused_name(builder, &suffix.replace('.', "_")), text.trim()),
    }
}
