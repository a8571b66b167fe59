//! The list of payloads that `verify` found damaged. The next build recomputes them.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use wavefeed_files as files;

use super::{Location, PackId};

/// The pack and the offset of each damaged payload.
#[derive(Debug, PartialEq)]
pub struct Damaged(pub BTreeSet<(PackId, u64)>);

impl Damaged {
    /// Reads a list with a line for each payload: its pack's file name and its offset.
    pub fn load(path: &Path) -> io::Result<Self> {
        let bytes = match files::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let parse = |line: &str| {
            line.split_once(' ')
                .and_then(|(pack, offset)| PackId::from_file_name(pack).zip(offset.parse().ok()))
        };
        Ok(Self(String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect()))
    }

    /// Whether the payload at this location is in the list.
    pub fn has(&self, location: &Location) -> bool {
        self.0.contains(&location.key())
    }

    /// Replaces the list at `path`.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let lines: String = self
            .0
            .iter()
            .map(|(pack, offset)| format!("{} {offset}\n", pack.file_name()))
            .collect();

        files::write_durably(path, lines.as_bytes())
    }
}
