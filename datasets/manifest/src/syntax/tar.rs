//! Finds the byte range of each file in a tar archive, so that it can be read without unpacking.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use tar::{Archive, EntryType};
use wavefeed_files::{File, UnlessOutage};
use wavefeed_tensor::AudioRef;

use super::text::unpacked;
use crate::error::{ManifestError, Result};

/// A file in an archive.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

impl Member {
    pub(crate) fn reference<'a>(&'a self, archive: &'a str) -> AudioRef<'a> {
        let (member, offset, size) = (Some(self.name.as_str()), Some(self.offset), Some(self.size));
        AudioRef { member, offset, size, ..AudioRef::file(archive) }
    }
}

fn has_magic(reader: impl Read) -> Result<bool> {
    let mut start = Vec::new();
    reader.take(262).read_to_end(&mut start).ok_unless_outage()?;
    Ok(start.get(257..) == Some(b"ustar"))
}

/// Whether a file is a tar archive, gzipped or not.
pub(crate) fn is_tar(path: &Path) -> Result<bool> {
    has_magic(unpacked(path)?)
}

/// An archive's files in order, without those that macOS adds.
pub(crate) fn members(path: &Path) -> Result<Vec<Member>> {
    let open = || File::open(path).map_err(ManifestError::io(path));
    if !has_magic(open()?)? && is_tar(path)? {
        return Err(ManifestError::in_file(
            path,
            "a gzipped archive cannot be read in place; run gunzip on it first",
        ));
    }
    let file = open()?;
    let (length, watch) = (file.size(), file.watch());
    let damaged = |after: Option<&Member>| {
        if let Err(outage) = watch.check() {
            return outage.into();
        }
        let location = after
            .map_or_else(|| "at its start".to_owned(), |member| format!("after {}", member.name));
        ManifestError::in_file(
            path,
            format_args!("the tar archive is damaged or cut short {location}; copy it again"),
        )
    };
    let text = |name: &[u8]| String::from_utf8_lossy(name).trim_start_matches("./").to_owned();
    let (mut members, mut ranges) = (Vec::new(), HashMap::new());
    for entry in Archive::new(file).entries_with_seek().map_err(|_| damaged(None))? {
        let entry = entry.map_err(|_| damaged(members.last()))?;
        let (name, offset) = (text(&entry.path_bytes()), entry.raw_file_position());
        let (offset, size) = match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous => (offset, entry.size()),
            EntryType::Link => {
                let target =
                    entry.link_name_bytes().and_then(|target| ranges.get(&text(&target)).copied());
                target.unwrap_or((offset, 0))
            }
            // List these as empty, so that they become rejects instead of vanishing silently.
            EntryType::Symlink | EntryType::GNUSparse => (offset, 0),
            _ => continue,
        };
        if offset.saturating_add(size) > length {
            return Err(damaged(members.last()));
        }
        if !name.rsplit('/').next().is_some_and(|name| name.starts_with("._")) {
            ranges.insert(name.clone(), (offset, size));
            members.push(Member { name, offset, size });
        }
    }
    Ok(members)
}
