//! NeMo manifests whose paths name members of `audio_N.tar`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use arrow::array::{Array, StringArray};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_files::{first_file, is_file, list};
use wavefeed_tensor::{AudioRef, AudioRefBuilder};

use crate::ReadContext;
use crate::columns::Role;
use crate::error::{ManifestError, Result};
use crate::paths::{folder_of, is_audio, plain_name};
use crate::syntax::tar::{self, Member};
use crate::table::{Table, times};

pub(super) const MANIFEST: &str = "tarred_audio_manifest.json";

/// The folder of a manifest's archives, if it is tarred.
pub(super) fn archives(
    path: &Path,
    table: &Table,
    context: &ReadContext,
) -> Result<Option<PathBuf>> {
    let is_named = plain_name(path) == MANIFEST;
    if !is_named && !table.has("shard_id") || !table.has("audio_filepath") || table.rows == 0 {
        return Ok(None);
    }
    // `sharded_manifests` is a folder beside the archives.
    let folder = folder_of(path);
    let candidates = context.root.iter().map(PathBuf::as_path).chain([folder, folder_of(folder)]);
    let first =
        table.text("shard_id")?.and_then(|shards| shards.iter().flatten().next().map(archive_name));
    let first = first.as_deref().unwrap_or("audio_0.tar");
    let found = first_file(candidates.map(|folder| folder.join(first)))?;
    // Manifests of plain files can keep a `shard_id` from elsewhere.
    Ok(found.as_deref().map(folder_of).or(is_named.then_some(folder)).map(Path::to_owned))
}

fn archive_name(shard: &str) -> String {
    format!("audio_{shard}.tar")
}

pub(super) fn attach_audio(
    table: &mut Table,
    folder: &Path,
    context: &mut ReadContext,
) -> Result<()> {
    let names = table.require("audio_filepath")?;
    let shards = table.text("shard_id")?.unwrap_or_else(|| StringArray::new_null(table.rows));
    let archives = index(folder, &shards)?;
    let mut members: HashMap<_, Vec<_>> = HashMap::new();
    for (archive, listed) in &archives {
        listed.iter().for_each(|member| {
            members.entry(stem(&member.name)).or_default().push((archive, member))
        });
    }

    let (mut audio, mut missing) = (AudioRefBuilder::default(), Vec::new());
    for (row, (name, shard)) in names.iter().zip(&shards).enumerate() {
        let name = name.ok_or_else(|| table.invalid_row(row, "`audio_filepath` is missing"))?;
        let stated =
            shard.map(|shard| folder.join(archive_name(shard)).to_string_lossy().into_owned());
        let holders = |name: &str| {
            let alike = members.get(stem(name)).into_iter().flatten();
            let alike =
                alike.filter(|(archive, _)| stated.as_ref().is_none_or(|it| it == *archive));
            let exact = alike.clone().filter(|(_, member)| member.name == name).collect_vec();
            // NeMo's converter can change the codec of the members, and not their listed names.
            let converted = || alike.filter(|(_, member)| is_audio(&member.name)).collect_vec();
            Some(if exact.is_empty() { converted() } else { exact }).filter(|it| !it.is_empty())
        };
        let holders = holders(name).or_else(|| holders(&without_segment(name)?));
        match holders.into_iter().flatten().at_most_one() {
            Ok(Some((archive, member))) => audio.push(Some(&member.reference(archive))),
            Ok(None) => {
                let archive = stated
                    .clone()
                    .unwrap_or_else(|| folder.join("audio_*.tar").to_string_lossy().into_owned());
                audio.push(Some(&AudioRef::file(format!("{archive}/{name}"))));
                missing.push((row, archive));
            }
            Err(_) => {
                return Err(table.invalid_row(
                    row,
                    format_args!(
                        "the archives hold {name} more than once; give each file its own name"
                    ),
                ));
            }
        }
    }
    if let Some((row, archive)) = missing.first() {
        let (name, rows) = (names.value(*row), missing.len());
        context.warn(
            table.location(*row),
            format_args!("{name} is not in {archive} (rows without their member: {rows})"),
        );
    }
    table.base = folder.to_owned();
    table.set("audio", audio.finish());
    table.set_text("path", names);
    table.roles.note(Role::Path, "audio_filepath");
    times::apply_times(table, &["audio".to_owned()], context)
}

/// Lists the members of each existing archive that a row may refer to.
fn index(folder: &Path, shards: &StringArray) -> Result<Vec<(String, Vec<Member>)>> {
    let paths = if shards.null_count() == 0 {
        shards.iter().flatten().unique().map(|shard| folder.join(archive_name(shard))).collect_vec()
    } else {
        list(folder)
            .map_err(ManifestError::io(folder))?
            .into_iter()
            .map(|entry| entry.path)
            .collect()
    };
    let index = |path: PathBuf| match plain_name(&path).ends_with(".tar") && is_file(&path)? {
        true => Ok(Some((path.to_string_lossy().into_owned(), tar::members(&path)?))),
        false => Ok(None),
    };
    paths.into_par_iter().map(index).filter_map(Result::transpose).collect()
}

/// A name without its audio suffix.
fn stem(name: &str) -> &str {
    name.rsplit_once('.').filter(|_| is_audio(name)).map_or(name, |(stem, _)| stem)
}

/// Maps `a-sub1.wav` to `a.wav`. NeMo lists the later segments of one member under such names.
fn without_segment(name: &str) -> Option<String> {
    let (stem, rest) = name.rsplit_once("-sub")?;
    let suffix = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    (suffix.len() < rest.len()).then(|| format!("{stem}{suffix}"))
}
