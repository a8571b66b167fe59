//! Gathers batches into the parts of a [`Spool`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use rayon::prelude::*;

use crate::encoding::compress;
use crate::scratch::Scratch;
use crate::table::{Column, Part};
use crate::{Result, Spool, part_bytes, part_rows};

/// Writes a [`Spool`]. Where its parts end depends only on the batches that are pushed.
#[derive(Debug)]
pub struct SpoolWriter {
    schema: SchemaRef,
    parts: Vec<Part>,
    file: Scratch,
    /// The bytes of all finished parts, as they were in memory.
    finished_bytes: usize,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
}

impl SpoolWriter {
    /// Begins a table with these columns.
    pub fn new(schema: SchemaRef) -> Self {
        Self {
            schema,
            parts: Vec::new(),
            file: Scratch::default(),
            finished_bytes: 0,
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
        }
    }

    /// Spools these batches, which have this schema.
    pub fn write_all<E: From<arrow::error::ArrowError>>(
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch, E>>,
    ) -> Result<Spool, E> {
        let mut writer = Self::new(schema);
        for batch in batches {
            writer.push(&batch?)?;
        }
        Ok(writer.finish()?)
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Appends rows whose columns have the table's types.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, mut start) = (batch.num_rows(), 0);
        let bytes = batch.columns().iter().map(bytes_in).sum::<Result<usize>>()?;
        while start < rows {
            let count = (rows - start).min(part_rows() - self.pending_rows);
            self.pending.push(batch.slice(start, count));
            self.pending_rows += count;
            self.pending_bytes += bytes * count / rows;
            start += count;
            if self.pending_rows == part_rows() || self.pending_bytes >= part_bytes() {
                self.end_part()?;
            }
        }
        Ok(())
    }

    /// The table of all the rows that were pushed.
    pub fn finish(mut self) -> Result<Spool> {
        if self.parts.is_empty() || self.pending_rows > 0 {
            self.end_part()?;
        }
        let Self { schema, parts, file, .. } = self;
        let columns = (0..schema.fields().len()).collect();
        Ok(Spool { schema, columns, parts: parts.into(), file: Arc::new(file) })
    }

    fn end_part(&mut self) -> Result<()> {
        let part = concat_batches(&self.schema, &std::mem::take(&mut self.pending))?;
        let columns = match self.finished_bytes < part_bytes() {
            true => part.columns().iter().cloned().map(Column::InMemory).collect(),
            false => {
                let encoded =
                    part.columns().par_iter().map(compress).collect::<Result<Vec<_>>>()?;
                let append = |(bytes, column): (&Vec<u8>, &ArrayRef)| {
                    let (bytes, nulls) = (self.file.append(bytes)?, column.logical_null_count());
                    Ok(Column::InFile { bytes, nulls })
                };
                encoded.iter().zip(part.columns()).map(append).collect::<Result<_>>()?
            }
        };
        self.parts.push(Part { rows: std::mem::take(&mut self.pending_rows), columns });
        self.finished_bytes += std::mem::take(&mut self.pending_bytes);
        Ok(())
    }
}

/// The bytes of a column's own rows, although it may be a slice of larger buffers.
pub fn bytes_in(column: &ArrayRef) -> Result<usize> {
    let viewed = match (column.as_binary_view_opt(), column.as_string_view_opt()) {
        (Some(views), _) => views.total_buffer_bytes_used(),
        (_, Some(views)) => views.total_buffer_bytes_used(),
        _ => 0,
    };
    Ok(viewed + column.to_data().get_slice_memory_size()?)
}
