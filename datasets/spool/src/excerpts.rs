//! A temporary file of small sets of rows, which are read back in any order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use rayon::prelude::*;
use zstd::bulk::{Compressor, decompress};

use crate::Result;
use crate::encoding::ZSTD_LEVEL;
use crate::scratch::Scratch;

/// Holds rows in Arrow's row format. Unlike an Arrow stream, that has no header to write for every
/// hundred rows, and never includes the rest of a buffer that those rows share with others.
#[derive(Debug)]
pub struct ExcerptFile {
    schema: SchemaRef,
    converter: RowConverter,
    file: Scratch,
}

/// Where some rows of one batch lie in an [`ExcerptFile`].
#[derive(Debug)]
pub struct Excerpt {
    compressed: Range<u64>,
    size: usize,
}

impl ExcerptFile {
    /// Whether it can hold these columns. Maps have no row format.
    pub fn supports(schema: &Schema) -> bool {
        !schema.fields().is_empty() && RowConverter::supports_fields(&sort_fields(schema))
    }

    /// An empty file for rows with these columns.
    pub fn new(schema: SchemaRef) -> Result<Self> {
        let converter = RowConverter::new(sort_fields(&schema))?;
        Ok(Self { schema, converter, file: Scratch::default() })
    }

    /// Writes an excerpt of the batch for each list of row indices.
    pub fn append(&mut self, batch: &RecordBatch, indices: &[&[u32]]) -> Result<Vec<Excerpt>> {
        let rows = self.converter.convert_columns(batch.columns())?;
        let encode = |compressor: &mut Option<Compressor<'_>>, indices: &&[u32]| {
            let mut bytes = Vec::new();
            for row in indices.iter().map(|&index| rows.row(index as usize).data()) {
                bytes.extend((row.len() as u32).to_le_bytes());
                bytes.extend_from_slice(row);
            }
            let compressor = match compressor {
                Some(compressor) => compressor,
                None => compressor.insert(Compressor::new(ZSTD_LEVEL)?),
            };
            Ok((compressor.compress(&bytes)?, bytes.len()))
        };
        let encoded = indices.par_iter().with_min_len(8).map_init(|| None, encode);
        let append = |(bytes, size): (Vec<u8>, usize)| {
            Ok(Excerpt { compressed: self.file.append(&bytes)?, size })
        };
        encoded.collect::<Result<Vec<_>>>()?.into_iter().map(append).collect()
    }

    /// Reads an excerpt's rows, in the order of their indices.
    pub fn read(&self, excerpt: &Excerpt) -> Result<RecordBatch> {
        let bytes = decompress(&self.file.read(excerpt.compressed.clone())?, excerpt.size)?;
        let (parser, mut rest) = (self.converter.parser(), bytes.as_slice());
        let rows = std::iter::from_fn(|| {
            let (length, after) = rest.split_first_chunk()?;
            let row;
            (row, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(parser.parse(row))
        });
        let columns = self.converter.convert_rows(rows)?;
        // A dictionary comes back as its values.
        let typed = |(column, field): (&ArrayRef, &FieldRef)| cast(column, field.data_type());
        let columns = columns.iter().zip(self.schema.fields()).map(typed);
        RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)
    }
}

fn sort_fields(schema: &Schema) -> Vec<SortField> {
    schema.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect()
}
