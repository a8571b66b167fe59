//! Gathers batches into the parts of a [`Spool`].

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use rayon::prelude::*;
use wavefeed_files::locked;

use crate::encoding::{compress, encode, most_plain_bytes, shrinks_well};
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
                self.end_pending()?;
            }
        }
        Ok(())
    }

    /// Appends a part that has the rows of the part at `index` of `source`. For each column,
    /// `origins` may name one there with the same values, which are then not written again.
    pub fn push_beside(
        &mut self,
        part: &RecordBatch,
        (source, index): (&Spool, usize),
        origins: &[Option<usize>],
    ) -> Result<()> {
        if self.pending_rows > 0 {
            self.end_pending()?;
        }
        let mut columns = Vec::new();
        for (values, origin) in part.columns().iter().zip(origins) {
            columns.push(match origin {
                Some(origin) => Column::Shared(source.project(&[*origin])?, index),
                None => {
                    self.pending_bytes += bytes_in(values)?;
                    Column::InMemory(Arc::clone(values))
                }
            });
        }
        self.add(Part { rows: part.num_rows(), columns })
    }

    /// The table of all the rows that were pushed.
    pub fn finish(mut self) -> Result<Spool> {
        if self.parts.is_empty() || self.pending_rows > 0 {
            self.end_pending()?;
        }
        let Self { schema, parts, file, .. } = self;
        let columns = (0..schema.fields().len()).collect();
        Ok(Spool { schema, columns, parts: parts.into(), file: Arc::new(file) })
    }

    fn end_pending(&mut self) -> Result<()> {
        let part = concat_batches(&self.schema, &std::mem::take(&mut self.pending))?;
        let columns = part.columns().iter().cloned().map(Column::InMemory).collect();
        let rows = std::mem::take(&mut self.pending_rows);
        self.add(Part { rows, columns })
    }

    /// Adds a part, whose columns move to the file unless the table is still small.
    fn add(&mut self, mut part: Part) -> Result<()> {
        if self.finished_bytes >= part_bytes() {
            let is_large = self.file.size() > most_plain_bytes() as u64;
            let file = Mutex::new(&mut self.file);
            part.columns.par_iter_mut().try_for_each(|column| -> Result<()> {
                let Column::InMemory(values) = column else { return Ok(()) };
                let (plain, nulls) = (encode(values)?, values.logical_null_count());
                let is_compressed = is_large || shrinks_well(&plain)?;
                let bytes = if is_compressed { compress(&plain)? } else { plain };
                let bytes = locked(&file).append(&bytes)?;
                *column = Column::InFile { bytes, is_compressed, nulls };
                Ok(())
            })?;
        }
        self.parts.push(part);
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
