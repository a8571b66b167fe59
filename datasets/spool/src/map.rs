//! A map from hashes to Arrow values, which keeps about 25 bytes of each entry in memory.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use rayon::prelude::*;

use crate::scratch::Scratch;
use crate::{Result, part_bytes};

/// A hash whose first 11 bytes are uniform. Those alone tell keys apart, which among a billion
/// keys goes wrong with a chance of one in 600 million.
pub type Key = [u8; 16];

/// A value follows the position of its type in `converters`, and its length, each as a `u32`.
const HEADER: usize = 8;

/// Values that begin less than this far apart are read together.
const NEAR: u64 = 2048;

/// Keys that one thread looks up at a time.
const CHUNK: usize = 8192;

/// A map from keys to values of any types. The first value of a key stays.
#[derive(Debug)]
pub struct SpoolMap {
    /// For each first byte of a key, the offset of the value by the key's next ten bytes. Many
    /// tables, because one would need half as much memory again whenever it grows.
    offsets: Vec<HashMap<[u8; 10], [u8; 6]>>,
    converters: Vec<(DataType, RowConverter)>,
    /// The values in Arrow's row format, of which `recent` are the last.
    file: Scratch,
    recent: Vec<u8>,
}

impl Default for SpoolMap {
    fn default() -> Self {
        Self {
            offsets: vec![HashMap::default(); 256],
            converters: Vec::new(),
            file: Scratch::default(),
            recent: Vec::new(),
        }
    }
}

impl SpoolMap {
    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.offsets.iter().all(HashMap::is_empty)
    }

    /// Whether a key has a value.
    pub fn contains(&self, key: &Key) -> bool {
        self.offset(key).is_some()
    }

    /// Adds each row of `values` under its key, unless it has none.
    pub fn insert(
        &mut self,
        keys: impl IntoIterator<Item = Option<Key>>,
        values: &ArrayRef,
    ) -> Result<()> {
        let data_type = values.data_type();
        let kind = self.kind_of(data_type).unwrap_or(self.converters.len());
        if kind == self.converters.len() {
            let converter = RowConverter::new(vec![SortField::new(data_type.clone())])?;
            self.converters.push((data_type.clone(), converter));
        }
        let rows = self.converters[kind].1.convert_columns(&[Arc::clone(values)])?;
        for (key, row) in keys.into_iter().zip(&rows) {
            let Some((table, rest)) = key.as_ref().map(split) else { continue };
            if let Entry::Vacant(entry) = self.offsets[table].entry(rest) {
                let [offset @ .., _, _] =
                    (self.file.size() + self.recent.len() as u64).to_le_bytes();
                entry.insert(offset);
                self.recent.extend((kind as u32).to_le_bytes());
                self.recent.extend((row.data().len() as u32).to_le_bytes());
                self.recent.extend_from_slice(row.data());
            }
        }
        if self.recent.len() > part_bytes() / 4 {
            self.file.append(&self.recent)?;
            self.recent.clear();
        }
        Ok(())
    }

    /// The value of each key, or a null if it has none of this type. Also counts those keys.
    pub fn get(&self, keys: &[Key], data_type: &DataType) -> Result<(ArrayRef, usize)> {
        let Some(kind) = self.kind_of(data_type).filter(|_| !keys.is_empty()) else {
            return Ok((new_null_array(data_type, keys.len()), keys.len()));
        };
        let chunks = keys.par_chunks(CHUNK).map(|keys| self.get_chunk(keys, kind));
        let (chunks, missing): (Vec<_>, Vec<usize>) = chunks.collect::<Result<_>>()?;
        let chunks = Vec::from_iter(chunks.iter().map(AsRef::as_ref));
        Ok((concat(&chunks)?, missing.iter().sum()))
    }

    fn get_chunk(&self, keys: &[Key], kind: usize) -> Result<(ArrayRef, usize)> {
        let found = keys.iter().enumerate().filter_map(|(at, key)| Some((self.offset(key)?, at)));
        let mut found = Vec::from_iter(found);
        found.sort_unstable();

        let converter = &self.converters[kind].1;
        let (parser, mut rows) = (converter.parser(), converter.empty_rows(found.len(), 0));
        let mut positions = vec![None; keys.len()];
        let is_recent = |offset| offset >= self.file.size();
        for run in found.chunk_by(|a, b| b.0 - a.0 < NEAR && is_recent(a.0) == is_recent(b.0)) {
            let (first, last) = (run[0].0, run[run.len() - 1].0 + HEADER as u64);
            let (_, length) = header(&self.bytes(last - HEADER as u64..last)?);
            let bytes = self.bytes(first..last + length as u64)?;
            for &(offset, at) in run {
                let entry = &bytes[(offset - first) as usize..];
                if let (own, length) = header(entry)
                    && own == kind
                {
                    positions[at] = Some(rows.num_rows() as u32);
                    rows.push(parser.parse(&entry[HEADER..HEADER + length]));
                }
            }
        }
        let values = converter.convert_rows(&rows)?.remove(0);
        Ok((take(&values, &UInt32Array::from(positions), None)?, keys.len() - rows.num_rows()))
    }

    fn kind_of(&self, data_type: &DataType) -> Option<usize> {
        self.converters.iter().position(|(known, _)| known == data_type)
    }

    fn offset(&self, key: &Key) -> Option<u64> {
        let (table, rest) = split(key);
        let &[a, b, c, d, e, f] = self.offsets[table].get(&rest)?;
        Some(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]))
    }

    fn bytes(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        match range.start.checked_sub(self.file.size()) {
            Some(start) => {
                Ok(self.recent[start as usize..][..(range.end - range.start) as usize].into())
            }
            None => self.file.read(range).map(Cow::Owned),
        }
    }
}

fn split(&[first, ref rest @ .., _, _, _, _, _]: &Key) -> (usize, [u8; 10]) {
    (first.into(), *rest)
}

/// The kind and the length of the value whose entry these bytes begin with.
fn header(entry: &[u8]) -> (usize, usize) {
    let (words, _) = entry.as_chunks();
    (u32::from_le_bytes(words[0]) as usize, u32::from_le_bytes(words[1]) as usize)
}
