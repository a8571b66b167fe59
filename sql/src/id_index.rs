//! Finds the rows that may have an id, with eight bytes for each row.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;

#[derive(Debug)]
pub(crate) struct IdIndex {
    /// Each id's hash with the row's position in place of its lowest bits, sorted.
    entries: Vec<u64>,
    position_mask: u64,
}

impl IdIndex {
    /// Indexes the ids of a table of `rows` rows, which come in order.
    pub(crate) fn new(rows: usize, ids: impl Iterator<Item = Result<ArrayRef>>) -> Result<Self> {
        let position_mask = rows.next_power_of_two() as u64 - 1;
        let (mut entries, mut first) = (Vec::with_capacity(rows), 0);
        for ids in ids {
            let ids = cast(&ids?, &DataType::Utf8View)?;
            let entry = |(position, id): (u64, Option<&str>)| {
                Some(xxh3_64(id?.as_bytes()) & !position_mask | position)
            };
            entries.extend((first..).zip(ids.as_string_view()).filter_map(entry));
            first += ids.len() as u64;
        }
        entries.sort_unstable();
        Ok(Self { entries, position_mask })
    }

    /// The positions of the rows with this id, in order. Seldom, another row is among them.
    pub(crate) fn candidates(&self, id: &str) -> Vec<usize> {
        let hash = xxh3_64(id.as_bytes()) & !self.position_mask;
        let rest = &self.entries[self.entries.partition_point(|&entry| entry < hash)..];
        let matches = rest.iter().take_while(|&entry| entry & !self.position_mask == hash);
        matches.map(|entry| (entry & self.position_mask) as usize).collect()
    }
}
