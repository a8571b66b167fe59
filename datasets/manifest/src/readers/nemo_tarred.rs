//! NeMo manifests whose paths name members of `audio_N.tar`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use itertools::{Itertools, izip};
use rayon::prelude::*;
use wavefeed_files::{first_file, is_file, list};
use wavefeed_tensor::{AudioRef, AudioRefBuilder};

use crate::ReadContext;
use crate::columns::Role;
use crate::error::{ManifestError, Result};
use crate::parted::Texts;
use crate::paths::{folder_of, is_audio, plain_name};
use crate::syntax::tar::{self, Member};
use crate::table::{Table, references, times};

pub(super) const MANIFEST: &str = "tarred_audio_manifest.json";

/// The folder of a manifest's archives, if it is tarred.
pub(super) fn archives(
    path: &Path,
    table: &Table,
    context: &ReadContext,
) -> Result<Option<PathBuf>> {
    let is_named = plain_name(path) == MANIFEST;
    if !is_named && !table.has("shard_id") || !table.has("audio_filepath") || table.rows() == 0 {
        return Ok(None);
    }
    // `sharded_manifests` is a folder beside the archives.
    let folder = folder_of(path);
    let candidates = context.root.iter().map(PathBuf::as_path).chain([folder, folder_of(folder)]);
    let first = table.text("shard_id")?.map(|shards| shards.find(|_| true)).transpose()?;
    let first = archive_name(first.flatten().as_deref().unwrap_or("0"));
    let found = first_file(candidates.map(|folder| folder.join(&first)))?;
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
    let shards = table.text("shard_id")?.unwrap_or_else(|| Texts::nulls(&table.parts));
    let mut index = Index::new(folder, &shards)?;
    let (mut first_missing, mut missing) = (None, 0);
    let audio =
        names.zip(&shards).with_first_rows().store_in_order(|(first, (names, shards))| {
            index.move_to_next_part()?;
            let mut audio = AudioRefBuilder::default();
            for (row, name, shard) in izip!(first.., &names, &shards) {
                let name =
                    name.ok_or_else(|| table.invalid_row(row, "`audio_filepath` is missing"))?;
                let stated = shard.map(|shard| archive_path(folder, shard));
                let holders = |name: &str| index.holders(name, stated.as_deref());
                let holders = holders(name).or_else(|| holders(&without_segment(name)?));
                match holders.into_iter().flatten().at_most_one() {
                    Ok(Some((archive, member))) => audio.push(Some(&member.reference(archive))),
                    Ok(None) => {
                        let archive = stated.unwrap_or_else(|| archive_path(folder, "*"));
                        audio.push(Some(&AudioRef::file(format!("{archive}/{name}"))));
                        first_missing
                            .get_or_insert_with(|| (row, format!("{name} is not in {archive}")));
                        missing += 1;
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
            Ok(audio.finish())
        })?;
    if let Some((row, problem)) = first_missing {
        let warning = format!("{problem} (rows without their member: {missing})");
        context.warn(table.location(row), warning);
    }
    table.base = folder.to_owned();
    table.set("audio", references::column(audio));
    table.set("path", names);
    table.roles.note(Role::Path, "audio_filepath");
    times::apply_times(table, &["audio".to_owned()], context)
}

fn archive_path(folder: &Path, shard: &str) -> String {
    folder.join(archive_name(shard)).to_string_lossy().into_owned()
}

/// A member, and the path of its archive.
type Held = (Arc<str>, Member);

/// The members of the archives, each from the first part of the manifest that needs it to the last.
struct Index {
    /// Each archive's path, and those two parts.
    archives: IndexMap<Arc<str>, (usize, usize)>,
    next_part: usize,
    by_stem: HashMap<String, Vec<Held>>,
}

impl Index {
    fn new(folder: &Path, shards: &Texts) -> Result<Self> {
        let mut archives = IndexMap::new();
        if shards.null_rows().first()?.is_some() {
            let entries = list(folder).map_err(ManifestError::io(folder))?;
            let paths = entries.iter().map(|entry| entry.path.to_string_lossy().into());
            archives.extend(paths.map(|path| (path, (0, usize::MAX))));
        } else {
            let by_part = shards.gather(|part| {
                let shards = part.iter().flatten().dedup().unique();
                Ok(shards.map(|shard| archive_path(folder, shard)).collect_vec())
            })?;
            for (part, paths) in by_part.into_iter().enumerate() {
                for path in paths {
                    archives.entry(path.into()).or_insert((part, part)).1 = part;
                }
            }
        }
        Ok(Self { archives, next_part: 0, by_stem: HashMap::default() })
    }

    fn move_to_next_part(&mut self) -> Result<()> {
        let part = self.next_part;
        self.next_part += 1;
        if self.archives.values().any(|&(_, last)| last < part) {
            self.archives.retain(|_, (_, last)| *last >= part);
            self.by_stem.retain(|_, held| {
                held.retain(|(archive, _)| self.archives.contains_key(archive));
                !held.is_empty()
            });
        }
        let new = self.archives.iter().filter(|(_, (first, _))| *first == part).collect_vec();
        let members = |path: &Path| match plain_name(path).ends_with(".tar") && is_file(path)? {
            true => tar::members(path),
            false => Ok(Vec::new()),
        };
        let listed: Vec<_> = new.par_iter().map(|(path, _)| members(Path::new(&***path))).collect();
        for ((archive, _), members) in new.into_iter().zip(listed) {
            for member in members? {
                let held = self.by_stem.entry(stem(&member.name).to_owned()).or_default();
                held.reserve_exact(usize::from(held.is_empty()));
                held.push((Arc::clone(archive), member));
            }
        }
        Ok(())
    }

    /// The members that a name may mean, in the stated archive or else in any.
    fn holders(&self, name: &str, stated: Option<&str>) -> Option<Vec<&Held>> {
        let alike = self.by_stem.get(stem(name)).into_iter().flatten();
        let alike = alike.filter(|(archive, _)| stated.is_none_or(|it| it == &**archive));
        let exact = alike.clone().filter(|(_, member)| member.name == name).collect_vec();
        // NeMo's converter can change the codec of the members, and not their listed names.
        let converted = || alike.filter(|(_, member)| is_audio(&member.name)).collect_vec();
        Some(if exact.is_empty() { converted() } else { exact }).filter(|it| !it.is_empty())
    }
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
