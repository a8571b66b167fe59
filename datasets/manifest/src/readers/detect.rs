//! Detects a source's format from its name and its first bytes.

use std::path::Path;

use wavefeed_files::is_file;

use super::{common_voice, kaldi, lhotse, nemo_tarred, segments, speech_commands, workbook};
use crate::error::{ManifestError, Result};
use crate::paths::{is_audio, plain_name};
use crate::syntax::delimited::{Header, SEPARATORS};
use crate::syntax::json::{self, Object};
use crate::syntax::tar::is_tar;
use crate::syntax::text::Head;
use crate::{ManifestFormat, Purpose};

/// Detects a folder's format from its top level; `None` if that takes a walk of the whole folder.
pub(super) fn of_folder(folder: &Path) -> Result<Option<ManifestFormat>> {
    let metadata = folder.join("metadata.csv");
    let is_pipe_list = || {
        let head = Head::of(&metadata)?;
        Ok::<_, ManifestError>(head.line(0).contains('|') && !head.line(0).contains("file_name"))
    };
    Ok(if kaldi::file_in(folder, "wav.scp")?.is_some() {
        Some(ManifestFormat::Kaldi)
    } else if !common_voice::lists(folder)?.is_empty() {
        Some(ManifestFormat::CommonVoice)
    } else if speech_commands::is_corpus(folder)? {
        Some(ManifestFormat::SpeechCommands)
    } else if is_file(&folder.join(nemo_tarred::MANIFEST))? {
        Some(ManifestFormat::Nemo)
    } else if lhotse::manifest_in(folder)?.is_some() {
        Some(ManifestFormat::Lhotse)
    } else if is_file(&metadata)? && is_pipe_list()? {
        Some(ManifestFormat::Ljspeech)
    } else {
        None
    })
}

/// Detects the format of a file.
pub(super) fn of_file(path: &Path, purpose: Purpose) -> Result<ManifestFormat> {
    let (name, head) = (plain_name(path), Head::of(path)?);
    let (suffix, first) = (name.rsplit_once('.').map_or("", |(_, suffix)| suffix), head.line(0));
    let refuse = |problem: &str| Err(ManifestError::in_file(path, problem));
    Ok(match suffix {
        _ if is_audio(&name) => ManifestFormat::Folder,
        _ if suffix == "tar" || is_tar(path)? => ManifestFormat::Webdataset,
        _ if suffix == "parquet" || first.starts_with("PAR1") => ManifestFormat::Parquet,
        // Some programs save a text table under the suffix `.xls`.
        _ if workbook::SUFFIXES.contains(&suffix) && head.text().contains('\0') => {
            ManifestFormat::Workbook
        }
        _ if suffix == "zip" || first.starts_with("PK\x03\x04") => ManifestFormat::Zip,
        _ if first.is_empty() => return refuse("the file is empty"),
        _ if let Some(format) = segments::detect(&head, suffix) => format,
        _ if first.contains('\0') && !first.starts_with('{') => {
            return refuse(
                "this is neither text nor a format that is known; save a manifest as UTF-8",
            );
        }
        "yaml" | "yml" => return refuse("YAML manifests are not read; write it as JSON lines"),
        "rttm" => ManifestFormat::Rttm,
        "ctm" => ManifestFormat::Ctm,
        "uem" => ManifestFormat::Uem,
        "scp" if first.contains([' ', '\t']) => ManifestFormat::Kaldi,
        _ if matches!(suffix, "json" | "jsonl" | "ndjson") || first.starts_with(['{', '[']) => {
            of_json(path, &head)
        }
        _ if first.starts_with("SPEAKER ") && first.contains("<NA>") => ManifestFormat::Rttm,
        _ => of_lines(&head, suffix, purpose),
    })
}

fn of_json(path: &Path, head: &Head) -> ManifestFormat {
    let text = json::replace_non_finite(head.text());
    let is_speechbrain = match json::first_object(&text) {
        Some(first) if lhotse::kind(&first).is_some() => return ManifestFormat::Lhotse,
        Some(first) if is_nemo(&first) => return ManifestFormat::Nemo,
        Some(first) => {
            !text.trim_start().starts_with('[')
                && !json::is_json_lines(path, head)
                && json::is_keyed(&first)
        }
        // The first object is malformed, or longer than the head.
        None if text.contains("\"recording_id\"") => return ManifestFormat::Lhotse,
        None => json::starts_keyed(&text) && !json::is_json_lines(path, head),
    };
    if is_speechbrain { ManifestFormat::Speechbrain } else { ManifestFormat::Jsonl }
}

fn is_nemo(record: &Object<'_>) -> bool {
    record.members().any(|(key, _)| {
        ["audio_filepath", "audio_filename"].iter().any(|name| name.eq_ignore_ascii_case(key))
    })
}

fn of_lines(head: &Head, suffix: &str, purpose: Purpose) -> ManifestFormat {
    let first = head.line(0);
    let cells = || first.split(SEPARATORS).map(|cell| cell.trim_matches([' ', '"']));
    if let Some(header) =
        Header::find(head, SEPARATORS).filter(|header| header.names_paths() && !header.is_data())
    {
        let has_wav = header.names().any(|name| name == "wav" || name.ends_with("_wav"));
        return if header.has("client_id") && header.has("path") {
            ManifestFormat::CommonVoice
        } else if header.separator == '\t' && header.has("audio") && header.has("n_frames") {
            ManifestFormat::Fairseq
        } else if header.has("id") && header.has("duration") && has_wav
            || head.text().contains("$data_root")
        {
            ManifestFormat::Speechbrain
        } else {
            ManifestFormat::Csv
        };
    }
    let is_length =
        |(path, samples): (&str, &str)| is_audio(path) && samples.parse::<u64>().is_ok();
    let is_header = || cells().all(|cell| cell.chars().all(|c| c.is_alphabetic() || c == '_'));
    if !first.contains('\t') && head.line(1).split_once('\t').is_some_and(is_length) {
        ManifestFormat::Fairseq
    } else if first.contains('|') && (purpose == Purpose::Manifest || !is_header()) {
        ManifestFormat::Ljspeech
    } else if cells().rev().skip(1).any(is_audio) || first.contains('\t') && is_audio(first) {
        ManifestFormat::Csv
    } else if is_audio(first) || matches!(suffix, "lst" | "list" | "scp") {
        ManifestFormat::List
    } else {
        ManifestFormat::Csv
    }
}
