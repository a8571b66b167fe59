//! The payloads that `verify` has found damaged, which the next build computes again.

use std::collections::BTreeSet;
use std::io;

use wavefeed_files as files;
use wavefeed_udfs::{Location, PackId};

use super::Store;
use super::error::{At, Result};

/// A line for each payload: its pack's file and its offset.
const FILE: &str = "damaged.txt";

/// The pack and the offset of each damaged payload.
#[derive(Debug, PartialEq)]
pub struct Damaged(pub BTreeSet<(PackId, u64)>);

impl Damaged {
    /// Those that are noted in a dataset.
    pub fn load(store: &Store) -> Result<Self> {
        let path = store.own_path(FILE);
        let bytes = match files::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.at(&path)?,
        };
        let parse = |line: &str| {
            line.split_once(' ')
                .and_then(|(pack, offset)| PackId::from_file_name(pack).zip(offset.parse().ok()))
        };
        Ok(Self(String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect()))
    }

    /// Whether the payload at this location is among them.
    pub fn has(&self, location: &Location) -> bool {
        self.0.contains(&(location.pack, location.offset))
    }

    /// Notes them in a dataset, in place of those before.
    pub fn save(&self, store: &Store) -> Result<()> {
        let lines: String = self
            .0
            .iter()
            .map(|(pack, offset)| format!("{} {offset}\n", pack.file_name()))
            .collect();
        let path = store.own_path(FILE);
        files::write_durably(&path, lines.as_bytes()).at(&path)
    }
}
