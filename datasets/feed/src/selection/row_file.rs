//! A file from which any row can be read with one call, followed by an index.
//!
//! | Bytes | |
//! |---|---|
//! | rows | Each is a checksum, and then its values in Arrow's row format |
//! | sections | Each is a length, and then bytes that are padded to a whole word. The first has the offset of each row, and the end of the last |
//! | two words | The offset and the checksum of the sections |
//!
//! Only the program that wrote a file opens it, so this layout may change freely.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, StringArray, make_array};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use memmap2::{Mmap, MmapOptions};
use wavefeed_spool::{part_bytes, part_rows};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::Columns;
use super::maps::{as_lists, retyped};
use crate::error::{FeedError, Result};

const WORD: usize = size_of::<u64>();

/// A read that takes longer than this has missed the page cache.
const SLOW_READ: Duration = Duration::from_micros(40);

/// Converts a selection's columns to rows and back.
#[derive(Debug)]
pub(super) struct RowFormat {
    columns: Columns,
    /// Each column's type, and the type that the converter takes in its place.
    types: Vec<(DataType, DataType)>,
    converter: RowConverter,
}

impl RowFormat {
    pub(super) fn new(inputs: &Schema, columns: Columns) -> Result<Self> {
        let type_at = |position: usize| match inputs.fields().get(position) {
            Some(input) => input.data_type().clone(),
            None if Self::is_label(columns, position) => DataType::Utf8,
            None => DataType::Float64,
        };
        let types = (0..columns.count).map(type_at).map(|own| (own.clone(), as_lists(&own)));
        let types = Vec::from_iter(types);
        let fields = types.iter().map(|(_, stored)| SortField::new(stored.clone())).collect();
        Ok(Self { columns, converter: RowConverter::new(fields)?, types })
    }

    /// Ids and groups are read only for messages, so they are kept as text whatever their type.
    fn is_label(columns: Columns, position: usize) -> bool {
        [columns.id, columns.group].contains(&Some(position))
    }

    fn encode(&self, rows: &RecordBatch) -> Result<arrow::row::Rows> {
        let stored = |(position, (_, stored)): (usize, &(DataType, DataType))| -> Result<ArrayRef> {
            let column = rows.column(position);
            Ok(if column.data_type() == stored {
                Arc::clone(column)
            } else if Self::is_label(self.columns, position) {
                let text = ArrayFormatter::try_new(column, &FormatOptions::default())?;
                let texts = (0..column.len()).map(|row| text.value(row).try_to_string().ok());
                Arc::new(StringArray::from_iter(texts))
            } else {
                make_array(retyped(column.to_data(), stored)?)
            })
        };
        let columns: Vec<_> = self.types.iter().enumerate().map(stored).collect::<Result<_>>()?;
        Ok(self.converter.convert_columns(&columns)?)
    }

    fn decode(&self, rows: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(rows.iter().map(|row| parser.parse(row)))?;
        let restored = |(column, (own, stored)): (ArrayRef, &(DataType, DataType))| {
            if column.data_type() == own {
                return Ok(column);
            }
            // The converter gives a dictionary's values in place of the dictionary.
            Ok(make_array(retyped(cast(&column, stored)?.to_data(), own)?))
        };
        columns.into_iter().zip(&self.types).map(restored).collect()
    }
}

pub(super) struct RowFileWriter<'a> {
    file: &'a File,
    format: &'a RowFormat,
    offsets: Vec<u64>,
    buffer: Vec<u8>,
}

impl<'a> RowFileWriter<'a> {
    pub(super) fn new(file: &'a File, format: &'a RowFormat) -> Self {
        Self { file, format, offsets: vec![0], buffer: Vec::new() }
    }

    pub(super) fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let start = self.end();
        self.buffer.clear();
        for row in &self.format.encode(rows)? {
            self.buffer.extend(checksum(self.offsets.len() - 1, row.data()));
            self.buffer.extend_from_slice(row.data());
            self.offsets.push(start + self.buffer.len() as u64);
        }
        self.file.write_all(&self.buffer).map_err(FeedError::scratch)
    }

    /// Ends the file with these sections.
    pub(super) fn finish(self, sections: Vec<Buffer>) -> Result<()> {
        let (end, mut file) = (self.end(), self.file);
        let (start, mut hasher) = (end.next_multiple_of(WORD as u64), Xxh3Default::new());
        let write = || -> io::Result<()> {
            file.write_all(&[0; WORD][..(start - end) as usize])?;
            for section in [Buffer::from_vec(self.offsets)].into_iter().chain(sections) {
                let padding = &[0; WORD][..section.len().next_multiple_of(WORD) - section.len()];
                for bytes in [&(section.len() as u64).to_ne_bytes(), section.as_slice(), padding] {
                    hasher.update(bytes);
                    file.write_all(bytes)?;
                }
            }
            file.write_all(bytemuck::cast_slice(&[start, hasher.digest()]))
        };
        write().map_err(FeedError::scratch)
    }

    fn end(&self) -> u64 {
        self.offsets[self.offsets.len() - 1]
    }
}

#[derive(Debug)]
pub(super) struct RowFile {
    file: File,
    /// Where other feeds find it.
    path: Option<PathBuf>,
    format: RowFormat,
    offsets: ScalarBuffer<u64>,
    /// The rows, unless they are too many to count towards a process's memory. A read call
    /// would add a quarter to the cost of a small row.
    mapped: Option<Mmap>,
}

impl RowFile {
    /// Also returns the sections that the writer was given.
    pub(super) fn open(
        file: File,
        path: Option<PathBuf>,
        format: RowFormat,
    ) -> Result<(Self, Vec<Buffer>)> {
        let mut sections = sections(&file).map_err(FeedError::scratch)?.into_iter().flatten();
        let offsets: ScalarBuffer<u64> = sections.next().ok_or_else(damaged)?.into();
        let end = offsets.last().filter(|&&end| end <= 6 * part_bytes() as u64);
        let mapped = end.and_then(|&end| map(&file, 0..end).ok());
        Ok((Self { file, path, format, offsets, mapped }, sections.collect()))
    }

    /// The columns of these rows.
    pub(super) fn take(&self, rows: &[u32]) -> Result<Vec<ArrayRef>> {
        let spans =
            Vec::from_iter(rows.iter().map(|&row| self.span(row as usize..row as usize + 1)));
        let rows = rows.iter().map(|&row| row as usize);
        self.decode(rows, &self.read(&spans)?)
    }

    /// The bytes of these spans, one after another.
    fn read(&self, spans: &[Range<u64>]) -> Result<Vec<u8>> {
        if let Some(mapped) = &self.mapped {
            let parts = spans.iter().map(|span| &mapped[span.start as usize..span.end as usize]);
            return Ok(Vec::from_iter(parts).concat());
        }
        let mut bytes = vec![0; spans.iter().map(size).sum()];
        let (mut rest, mut has_asked_ahead) = (&mut bytes[..], false);
        for (index, span) in spans.iter().enumerate() {
            let (row, started);
            ((row, rest), started) = (rest.split_at_mut(size(span)), Instant::now());
            self.file.read_exact_at(row, span.start).map_err(FeedError::scratch)?;
            if !has_asked_ahead && started.elapsed() > SLOW_READ {
                has_asked_ahead = true;
                for next in &spans[index + 1..] {
                    wavefeed_files::will_read(&self.file, next.start, next.end - next.start);
                }
            }
        }
        Ok(bytes)
    }

    /// Reads all rows a part at a time, each with the position of its first row.
    pub(super) fn scan(&self) -> impl Iterator<Item = Result<(usize, RecordBatch)>> {
        let mut first = 0;
        let parts = std::iter::from_fn(move || {
            let (start, ends) = self.offsets[first..].split_first()?;
            let fitting = ends.partition_point(|end| end - start <= part_bytes() as u64 / 4);
            let rows = first..first + fitting.clamp(1, part_rows());
            (!ends.is_empty()).then(|| std::mem::replace(&mut first, rows.end)..rows.end)
        });
        parts.map(|rows| {
            let bytes = self.read(&[self.span(rows.clone())])?;
            let columns = self.decode(rows.clone(), &bytes)?.into_iter();
            Ok((rows.start, RecordBatch::try_from_iter(columns.map(|column| ("", column)))?))
        })
    }

    fn span(&self, rows: Range<usize>) -> Range<u64> {
        self.offsets[rows.start]..self.offsets[rows.end]
    }

    /// Checks and decodes rows whose bytes follow each other in `bytes`.
    fn decode(&self, rows: impl Iterator<Item = usize>, mut bytes: &[u8]) -> Result<Vec<ArrayRef>> {
        let checked = |row: usize| {
            let own = bytes.split_off(..size(&self.span(row..row + 1)))?;
            let (expected, values) = own.split_first_chunk()?;
            (*expected == checksum(row, values)).then_some(values)
        };
        let Some(rows) = rows.map(checked).collect::<Option<Vec<_>>>() else {
            // The next feed then writes the file again.
            let _ = self.path.as_ref().map(fs::remove_file);
            return Err(damaged());
        };
        self.format.decode(&rows)
    }
}

/// Maps a file's sections, or returns `None` if they are damaged.
fn sections(file: &File) -> io::Result<Option<Vec<Buffer>>> {
    let Some(end) = file.metadata()?.len().checked_sub(2 * WORD as u64) else { return Ok(None) };
    let mut last_words = [0_u64; 2];
    file.read_exact_at(bytemuck::cast_slice_mut(&mut last_words), end)?;
    let [start, expected] = last_words;
    if start >= end {
        return Ok(None);
    }
    let mapped = map(file, start..end)?;
    if xxh3_64(&mapped) != expected {
        return Ok(None);
    }
    let all = Buffer::from(bytes::Bytes::from_owner(mapped));
    let (mut sections, mut at) = (Vec::new(), 0);
    while let Some(length) = all[at..].first_chunk().map(|word| u64::from_ne_bytes(*word) as usize)
    {
        sections.push(all.slice_with_length(at + WORD, length));
        at += WORD + length.next_multiple_of(WORD);
    }
    Ok(Some(sections))
}

#[allow(unsafe_code, reason = "the file is private to the user, and never changes once written")]
fn map(file: &File, span: Range<u64>) -> io::Result<Mmap> {
    unsafe { MmapOptions::new().offset(span.start).len(size(&span)).map(file) }
}

fn size(span: &Range<u64>) -> usize {
    (span.end - span.start) as usize
}

fn checksum(row: usize, values: &[u8]) -> [u8; 4] {
    ((xxh3_64(values) ^ row as u64) as u32).to_ne_bytes()
}

pub(super) fn damaged() -> FeedError {
    let folder = tempfile::env::temp_dir();
    FeedError::Scratch(format!(
        "the file of the feed's rows in {} is damaged; make the feed again",
        folder.display()
    ))
}
