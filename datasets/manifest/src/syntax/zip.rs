//! Finds the byte range of each file in a zip archive, so that it can be read without unpacking.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use wavefeed_files::{File, is_remote, try_concurrently};
use wavefeed_tensor::{AudioRef, Deflated, Extension};
use zip::result::ZipResult;
use zip::{CompressionMethod, ZipArchive};

use crate::error::{ManifestError, Result};

/// How many members' headers one thread reads in a row.
const HEADERS_PER_TASK: usize = 256;

/// A file in an archive.
#[derive(Debug)]
struct Member {
    offset: u64,
    size: u64,
    deflated: Option<Deflated>,
    /// Why the member cannot be read in place, if it cannot.
    obstacle: Option<&'static str>,
}

/// The files of a zip archive, by name.
#[derive(Debug)]
pub(crate) struct Zip {
    path: PathBuf,
    members: HashMap<String, Member>,
}

impl Zip {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(ManifestError::io(path))?;
        let watch = file.watch();
        let listed = ZipArchive::new(file).and_then(|archive| {
            // Only the header in front of each member says where its bytes start.
            let firsts = (0..archive.len()).step_by(HEADERS_PER_TASK).collect_vec();
            try_concurrently(&firsts, is_remote(path), |&first| {
                let mut archive = archive.clone();
                let indices = first..archive.len().min(first + HEADERS_PER_TASK);
                indices.map(|index| member(&mut archive, index)).collect::<ZipResult<Vec<_>>>()
            })
        });
        watch.check()?;
        let listed = listed.map_err(|cause| {
            ManifestError::in_file(
                path,
                format_args!("the zip archive is damaged or cut short ({cause}); copy it again"),
            )
        })?;
        Ok(Self {
            path: path.to_owned(),
            members: listed.into_iter().flatten().flatten().collect(),
        })
    }

    /// The names of the files, in no order.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    /// The reference to a member, with the times and channel of `part`. `None` if there is no such
    /// member.
    pub(crate) fn reference<'a>(
        &'a self,
        name: &str,
        part: &AudioRef<'a>,
    ) -> Result<Option<AudioRef<'a>>> {
        let Some((name, member)) = self.readable(name)? else { return Ok(None) };
        Ok(Some(AudioRef {
            path: self.path.to_string_lossy(),
            member: Some(name),
            offset: Some(member.offset),
            size: Some(member.size),
            extension: Extension { deflated: member.deflated, ..Extension::default() },
            ..*part
        }))
    }

    /// A member's bytes, which must be at most `limit`.
    pub(crate) fn read(&self, name: &str, limit: u64) -> Result<Vec<u8>> {
        let path = self.path.join(name);
        let (_, member) = self
            .readable(name)?
            .ok_or_else(|| ManifestError::in_file(&path, "the archive has no such file"))?;
        if member.deflated.map_or(member.size, |deflated| deflated.size) > limit {
            let problem = format!("it is past the limit of {} MiB for such a file", limit >> 20);
            return Err(ManifestError::in_file(&path, problem));
        }
        let read = File::open_part(&self.path, member.offset, member.size).and_then(|mut file| {
            let Some(Deflated { size, crc32 }) = member.deflated else {
                let mut bytes = Vec::new();
                return file.read_to_end(&mut bytes).map(|_| bytes);
            };
            file.inflate(size, crc32)
        });
        read.map_err(ManifestError::io(&path))
    }

    fn readable(&self, name: &str) -> Result<Option<(&str, &Member)>> {
        let Some((name, member)) = self.members.get_key_value(name) else { return Ok(None) };
        match member.obstacle {
            Some(obstacle) => Err(ManifestError::in_file(
                &self.path,
                format_args!("{name} is {obstacle}; unpack the archive"),
            )),
            None => Ok(Some((name, member))),
        }
    }
}

/// The name and byte range of an entry; `None` for a folder.
fn member(archive: &mut ZipArchive<File>, index: usize) -> ZipResult<Option<(String, Member)>> {
    let entry = archive.by_index_raw(index)?;
    // macOS writes UTF-8 names without the flag that says so, and old Windows tools write `\`.
    let name = str::from_utf8(entry.name_raw()).unwrap_or(entry.name()).replace('\\', "/");
    let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
    let obstacle = if entry.encrypted() {
        Some("encrypted")
    } else if !is_deflated && entry.compression() != CompressionMethod::STORE {
        Some("compressed by a method other than deflate")
    } else {
        entry.is_symlink().then_some("a symbolic link")
    };
    let deflated = is_deflated.then(|| Deflated { size: entry.size(), crc32: entry.crc32() });
    let member = entry.data_start().filter(|_| !entry.is_dir()).map(|offset| Member {
        offset,
        size: entry.compressed_size(),
        deflated,
        obstacle,
    });
    Ok(member.map(|member| (name.trim_start_matches("./").trim_start_matches('/').into(), member)))
}
