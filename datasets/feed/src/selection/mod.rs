//! The rows that a feed's query selects.
//!
//! A small selection is a batch in memory. A large one is a [`RowFile`], which the first feed that
//! needs it writes and the machine's other feeds open. A selection from a large version may
//! start [without that file](InTable). Each has an [`Index`].

mod digest;
mod examples;
mod in_table;
mod index;
mod lengths;
mod maps;
mod part;
mod row_file;
mod row_wise;
mod shared;

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::Buffer;
use arrow::compute::take_arrays;
use arrow::util::display::array_value_to_string;
use itertools::{Either, Itertools};
use wavefeed_spool::{part_bytes, part_rows};
use wavefeed_tensor::Fault;

pub(crate) use self::examples::Examples;
pub(crate) use self::index::{Index, NO_GROUP};
pub(crate) use self::lengths::{LengthScan, Lengths, number};
pub use self::row_wise::RowWiseBase;

use self::in_table::InTable;
use self::index::IndexBuilder;
use self::part::{Columns, Gathered, Part, numbered, slices};
use self::row_file::{RowFile, RowFileWriter, RowFormat};
use self::shared::{NewFile, Slot};
use crate::error::{FeedError, Result, refuse};
use crate::{FeedOptions, FeedQuery};

/// What a feed's query has selected, before any payload is read.
#[derive(Debug)]
pub(crate) struct Selection {
    pub(crate) query: FeedQuery,
    pub(crate) columns: Columns,
    pub(crate) index: Index,
    rows: Rows,
    /// Last, because it can remove the row file only once the index and the rows have closed it.
    _slot: Option<Slot>,
}

#[derive(Debug)]
enum Rows {
    InMemory(RecordBatch),
    InFile(RowFile),
    FromTable(InTable),
}

fn most_rows_in_memory() -> usize {
    8 * part_rows()
}

impl Selection {
    /// Reads the base's rows, unless another feed has left them in a file.
    pub(crate) fn read<E: From<FeedError>>(
        query: FeedQuery,
        mut base: impl Iterator<Item = Result<RecordBatch, E>>,
        options: &FeedOptions,
    ) -> Result<Self, E> {
        let (columns, slot) = (Columns::new(&query, options), Slot::of(&query, options));
        let open = || {
            let format = RowFormat::new(query.program.inputs(), columns).ok()?;
            in_file(slot.as_ref()?.open(format)?).ok()
        };
        let (rows, index) = 'read: {
            if let Some(found) = open() {
                break 'read found;
            }
            if let Some((rows, index)) =
                slot.as_ref().and_then(|slot| InTable::start(&query, options, slot))
            {
                break 'read (Rows::FromTable(rows), index);
            }
            let mut index = IndexBuilder::new(&query, options);
            let (most_rows, most_bytes) = (most_rows_in_memory(), 2 * part_bytes());
            // Rows without columns take no memory.
            let most_rows = if columns.count == 0 { usize::MAX } else { most_rows };
            let start = Gathered::up_to(&mut base, most_rows, most_bytes)?;
            if start.rows < most_rows && start.bytes < most_bytes {
                let part =
                    Part { first: 0, rows: start.joined()?.ok_or(FeedError::Empty)?, columns };
                index.add(&part)?;
                break 'read (Rows::InMemory(part.rows), index.finish()?);
            }
            let turn = slot.as_ref().and_then(|slot| slot.wait_for_turn(|| true));
            if let Some(found) = open() {
                break 'read found;
            }
            let format = RowFormat::new(query.program.inputs(), columns)?;
            let file = NewFile::create(turn.as_ref()).map_err(FeedError::scratch)?;
            write(start.batches.into_iter().map(Ok).chain(base), columns, format, index, file)?
        };
        let slot = slot.filter(|_| !matches!(rows, Rows::InMemory(_)));
        Ok(Self { query, columns, index, rows, _slot: slot })
    }

    pub(crate) fn rows(&self) -> usize {
        self.index.summary.rows
    }

    /// Some columns of these rows.
    pub(crate) fn take(&self, rows: Vec<u32>, columns: Range<usize>) -> Result<Vec<ArrayRef>> {
        Ok(match &self.rows {
            Rows::InMemory(all) => {
                take_arrays(&all.columns()[columns], &UInt32Array::from(rows), None)?
            }
            Rows::InFile(file) => file.take(&rows)?.drain(columns).collect(),
            Rows::FromTable(table) => table.take(&rows)?.drain(columns).collect(),
        })
    }

    /// Reads all rows in order.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Result<Part>> {
        let batches = match &self.rows {
            Rows::InMemory(all) => Either::Left([Ok((0, all.clone()))].into_iter()),
            Rows::InFile(file) => Either::Right(file.scan()),
            Rows::FromTable(table) => match table.file() {
                Ok(file) => Either::Right(file.scan()),
                Err(error) => Either::Left([Err(error)].into_iter()),
            },
        };
        batches.map_ok(|(first, rows)| Part { first, rows, columns: self.columns })
    }

    /// A row's value in a column, for a message.
    pub(crate) fn shown(&self, row: usize, column: Option<usize>) -> Option<String> {
        let values = self.take(vec![row as u32], column?..column? + 1).ok()?;
        array_value_to_string(&values[0], 0).ok()
    }

    pub(crate) fn id(&self, row: usize) -> String {
        self.shown(row, self.columns.id).unwrap_or_else(|| numbered(row))
    }

    pub(crate) fn row_error(&self, row: usize, cause: impl ToString) -> FeedError {
        FeedError::Row { id: self.id(row), cause: cause.to_string() }
    }

    pub(crate) fn fault_in(&self, row: usize, fault: Fault) -> FeedError {
        FeedError::of_fault(self.id(row), fault)
    }
}

/// Writes the base's rows and their index to a file, a part at a time.
fn write<E: From<FeedError>>(
    base: impl Iterator<Item = Result<RecordBatch, E>>,
    columns: Columns,
    format: RowFormat,
    mut index: IndexBuilder<'_>,
    file: NewFile<'_>,
) -> Result<(Rows, Index), E> {
    let mut base = base.map_ok(slices).flatten_ok();
    let (mut writer, mut first) = (RowFileWriter::new(file.as_file(), &format), 0);
    while let Some(rows) = Gathered::up_to(&mut base, part_rows(), part_bytes() / 4)?.joined()? {
        let part = Part { first, rows, columns };
        first += part.len();
        if first > u32::MAX as usize {
            return refuse("a feed takes at most 4,294,967,295 rows").map_err(E::from);
        }
        file.make_room();
        let (written, indexed) = rayon::join(|| writer.add(&part.rows), || index.add(&part));
        written.and(indexed)?;
    }
    writer.finish(index.finish()?.into_sections())?;
    let (file, path) = file.publish().map_err(FeedError::scratch)?;
    Ok(in_file(RowFile::open(file, path, format)?)?)
}

fn in_file((file, sections): (RowFile, Vec<Buffer>)) -> Result<(Rows, Index)> {
    Ok((Rows::InFile(file), Index::from_sections(sections)?))
}
