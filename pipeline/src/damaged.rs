//! The payloads that `verify` has found damaged, which the next build computes again.

use std::collections::BTreeSet;
use std::io;

use wavefeed_datasets::store::{At, Store};
use wavefeed_files as files;
use wavefeed_udfs::{Location, PackId};

use crate::error::Result;

/// A line for each payload: its pack's file and its offset.
const FILE: &str = "damaged.txt";

/// A payload's pack and offset.
pub(crate) type Place = (PackId, u64);

pub(crate) fn place(location: &Location) -> Place {
    (location.pack, location.offset)
}

#[derive(Debug, PartialEq)]
pub(crate) struct Damaged(pub(crate) BTreeSet<Place>);

impl Damaged {
    pub(crate) fn load(store: &Store) -> Result<Self> {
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

    pub(crate) fn has(&self, location: &Location) -> bool {
        self.0.contains(&place(location))
    }

    pub(crate) fn save(&self, store: &Store) -> Result<()> {
        let lines: String = self
            .0
            .iter()
            .map(|(pack, offset)| format!("{} {offset}\n", pack.file_name()))
            .collect();
        let path = store.own_path(FILE);
        Ok(files::write_durably(&path, lines.as_bytes()).at(&path)?)
    }
}
