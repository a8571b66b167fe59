//! A table, with what the search for its time columns asks of it again and again.

use std::ops::Deref;

use arrow::array::ArrayRef;
use foldhash::HashMap;

use super::values::{Content, clock_rows, content};
use crate::error::Result;
use crate::parted::Parted;
use crate::table::{Table, headers};

pub(super) struct Survey<'a> {
    table: &'a Table,
    contents: HashMap<&'a str, Content>,
    audio: Option<Parted<ArrayRef>>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(table: &'a Table) -> Result<Self> {
        let contents = table.columns.iter().map(|(name, column)| Ok((&**name, content(column)?)));
        let audio = table.audio().map(|audio| audio.cached());
        Ok(Self { table, contents: contents.collect::<Result<_>>()?, audio })
    }

    pub(super) fn content(&self, name: &str) -> Content {
        self.contents[name]
    }

    pub(super) fn clock_rows(&self, name: &str) -> Parted<Vec<bool>> {
        clock_rows(&self.columns[name], self.content(name))
    }

    /// The length of a row's whole recording; `None` if it cannot be read.
    pub(super) fn recording_seconds(&self, row: usize) -> Result<Option<f64>> {
        self.audio.as_ref().map_or(Ok(None), |audio| headers::seconds(audio, row))
    }
}

impl Deref for Survey<'_> {
    type Target = Table;

    fn deref(&self) -> &Table {
        self.table
    }
}
