//! A table that is read a part at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use rayon::prelude::*;

use crate::encoding::{decode, decompress};
use crate::scratch::Scratch;
use crate::{Result, part_rows};

/// A table in parts of at most [`part_rows`] rows. Clones share the parts.
#[derive(Clone, Debug)]
pub struct Spool {
    pub(crate) schema: SchemaRef,
    /// The position in the parts of each of the schema's columns.
    pub(crate) columns: Vec<usize>,
    pub(crate) parts: Arc<[Part]>,
    pub(crate) file: Arc<Scratch>,
}

#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) rows: usize,
    pub(crate) columns: Vec<Column>,
}

#[derive(Debug)]
pub(crate) enum Column {
    InMemory(ArrayRef),
    /// An Arrow stream of its own, so that a query reads only the columns that it names.
    InFile {
        bytes: Range<u64>,
        is_compressed: bool,
        nulls: usize,
    },
    /// The part at this index of another table, which has only this column.
    Shared(Spool, usize),
}

impl Spool {
    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// The number of parts. A table without rows has one.
    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    /// The number of nulls in the column at this index.
    pub fn null_count(&self, column: usize) -> usize {
        (0..self.parts.len()).map(|part| self.nulls_at(part, column)).sum()
    }

    fn nulls_at(&self, part: usize, column: usize) -> usize {
        match &self.parts[part].columns[self.columns[column]] {
            Column::InMemory(values) => values.logical_null_count(),
            Column::InFile { nulls, .. } => *nulls,
            Column::Shared(other, part) => other.nulls_at(*part, 0),
        }
    }

    fn values_at(&self, part: usize, column: usize) -> Result<ArrayRef> {
        match &self.parts[part].columns[self.columns[column]] {
            Column::InMemory(values) => Ok(Arc::clone(values)),
            Column::InFile { bytes, is_compressed, .. } => {
                let bytes = self.file.read(bytes.clone())?;
                if *is_compressed { decompress(&bytes) } else { decode(bytes) }
            }
            Column::Shared(other, part) => other.values_at(*part, 0),
        }
    }

    /// The same table under other names, or `None` if `schema` has other types.
    pub fn renamed(self, schema: SchemaRef) -> Option<Self> {
        let [own, wanted] =
            [&self.schema, &schema].map(|it| it.fields().iter().map(|field| field.data_type()));
        own.eq(wanted).then_some(Self { schema, ..self })
    }

    /// The table of the columns at these indices.
    pub fn project(&self, indices: &[usize]) -> Result<Self> {
        let schema = Arc::new(self.schema.project(indices)?);
        let columns = indices.iter().map(|&index| self.columns[index]).collect();
        Ok(Self { schema, columns, ..self.clone() })
    }

    /// The table of those of these columns that exist.
    pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let indices = names.iter().filter_map(|name| self.schema.index_of(name.as_ref()).ok());
        self.project(&Vec::from_iter(indices))
    }

    /// Reads the part at this index, which is below [`Self::part_count`].
    pub fn part(&self, index: usize) -> Result<RecordBatch> {
        let (part, columns) = (&self.parts[index], 0..self.columns.len());
        let read = |column| self.values_at(index, column);
        let columns = match self.file.size() {
            0 => columns.map(read).collect::<Result<_>>()?,
            _ => columns.into_par_iter().map(read).collect::<Result<_>>()?,
        };
        let count = RecordBatchOptions::new().with_row_count(Some(part.rows));
        RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &count)
    }

    /// Reads the parts in order.
    pub fn parts(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let spool = self.clone();
        (0..self.parts.len()).map(move |index| spool.part(index))
    }

    /// Reads one of [`Self::ranges`].
    pub fn slices(&self, rows: Range<usize>) -> Result<Vec<RecordBatch>> {
        self.ranges([rows]).next().unwrap_or(Ok(Vec::new()))
    }

    /// Reads ranges of rows, in order, each as a slice of every part that it touches. A part is read
    /// only once.
    pub fn ranges(
        &self,
        ranges: impl IntoIterator<Item = Range<usize>>,
    ) -> impl Iterator<Item = Result<Vec<RecordBatch>>> {
        let (mut index, mut start, mut current) = (0, 0, None);
        ranges.into_iter().map(move |mut rows| {
            let mut slices = Vec::new();
            while let Some(part) = self.parts.get(index).filter(|_| !rows.is_empty()) {
                let end = start + part.rows;
                if rows.start >= end {
                    (index, start, current) = (index + 1, end, None);
                    continue;
                }
                let batch = current.take().map_or_else(|| self.part(index), Ok)?;
                slices.push(batch.slice(rows.start - start, rows.end.min(end) - rows.start));
                (rows.start, current) = (end, Some(batch));
            }
            Ok(slices)
        })
    }

    /// Reads all rows into memory.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        concat_batches(&self.schema, &self.parts().collect::<Result<Vec<_>>>()?)
    }
}

/// Rows that are in memory already stay there.
impl From<RecordBatch> for Spool {
    fn from(batch: RecordBatch) -> Self {
        let part = |start: usize| {
            let rows = part_rows().min(batch.num_rows() - start);
            let columns = batch.columns().iter().map(|column| column.slice(start, rows));
            Part { rows, columns: columns.map(Column::InMemory).collect() }
        };
        Self {
            schema: batch.schema(),
            columns: (0..batch.num_columns()).collect(),
            parts: (0..batch.num_rows().max(1)).step_by(part_rows()).map(part).collect(),
            file: Arc::default(),
        }
    }
}
