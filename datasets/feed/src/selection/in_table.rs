//! A selection that starts before it has a row file.
//!
//! Its index needs only a few narrow columns, and is shared in a file of its own. The first batches
//! take their rows from the version's fragments, while a thread writes the row file.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use arrow::array::ArrayRef;
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use wavefeed_spool::part_rows;
use wavefeed_tensor::{TENSOR, holds_reference, holds_tensor};

use super::index::IndexBuilder;
use super::row_file::{RowFile, RowFileWriter, RowFormat, damaged};
use super::row_wise::{RowWiseBase, Scanned};
use super::shared::{NewFile, Slot};
use super::{Columns, Index, Part};
use crate::error::{FeedError, Result};
use crate::{FeedOptions, FeedQuery};

/// Query plans recurse deeply.
const STACK_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct InTable {
    shared: Arc<Shared>,
    /// The position in the version of each selected row. It is empty if there is no condition.
    positions: ScalarBuffer<u32>,
    /// The rows that have been taken from the fragments.
    taken: AtomicUsize,
    /// It has no handle if the thread could not start.
    writer: OnceLock<Option<JoinHandle<()>>>,
}

/// What the feed shares with the thread that writes its row file.
#[derive(Debug)]
struct Shared {
    base: Arc<RowWiseBase>,
    inputs: SchemaRef,
    columns: Columns,
    file: OnceLock<Result<RowFile, String>>,
    is_dropped: AtomicBool,
    slot: Slot,
}

impl InTable {
    /// Returns `None` if the base must run whole. That is also the way to report a failure here.
    pub(super) fn start(
        query: &FeedQuery,
        options: &FeedOptions,
        slot: &Slot,
    ) -> Option<(Self, Index)> {
        let (base, inputs) = (query.row_wise.as_ref()?, query.program.inputs());
        // A bucket takes too long for single rows. References and the tables of picks can change
        // while the version stays, so only a hash of them tells whether a saved state fits.
        if base.snapshot.store().is_remote()
            || inputs.fields().iter().any(|input| holds_reference(input.data_type()))
            || !query.program.context().choices().is_empty()
            || base.columns.outputs().iter().all(|column| column.inputs.is_empty())
        {
            return None;
        }
        let shared = Shared {
            base: Arc::clone(base),
            inputs: Arc::clone(inputs),
            columns: Columns::new(query, options),
            file: OnceLock::new(),
            is_dropped: AtomicBool::new(false),
            slot: slot.for_rows_alone(),
        };
        let write_index = |file: &NewFile<'_>, format: &_| {
            RowFileWriter::new(file.as_file(), format).finish(index_sections(query, options, base)?)
        };
        let (_, mut sections) = shared.open_or_write(&slot.for_index(), write_index).ok()?;
        let positions = sections.pop()?.into();
        if let Some((file, _)) = shared.open(&shared.slot) {
            shared.file.get_or_init(|| Ok(file));
        }
        let (shared, taken, writer) = (Arc::new(shared), 0.into(), OnceLock::new());
        Some((Self { shared, positions, taken, writer }, Index::from_sections(sections).ok()?))
    }

    /// The columns of these rows.
    pub(super) fn take(&self, rows: &[u32]) -> Result<Vec<ArrayRef>> {
        // The table serves until the file is ready. So no thread of the feed waits for the file, and
        // a loop can end at any time.
        if self.shared.file.get().is_some() {
            return self.file()?.take(rows);
        }
        let taken = self.taken.fetch_add(rows.len(), Relaxed);
        // A look at a few batches is not worth gigabytes of a file.
        if taken >= part_rows() / 64 {
            self.writer.get_or_init(|| {
                let shared = Arc::clone(&self.shared);
                let thread = thread::Builder::new().name("wavefeed-rows".into());
                thread.stack_size(STACK_BYTES).spawn(move || drop(shared.file())).ok()
            });
        }
        let position = |&row: &u32| u64::from(*self.positions.get(row as usize).unwrap_or(&row));
        Ok(self.shared.base.take(&Vec::from_iter(rows.iter().map(position)))?.into_parts().1)
    }

    /// Waits for the row file, or writes it.
    pub(super) fn file(&self) -> Result<&RowFile> {
        self.shared.file()
    }
}

impl Drop for InTable {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Relaxed);
        // The thread removes its unfinished file. Its failure no longer matters.
        let _ = self.writer.take().flatten().map(JoinHandle::join);
    }
}

impl Shared {
    fn file(&self) -> Result<&RowFile> {
        let written = self.file.get_or_init(|| {
            let opened = self.open_or_write(&self.slot, |file, it| self.write_rows(file, it));
            opened.map(|(file, _)| file).map_err(|error| error.to_string())
        });
        written.as_ref().map_err(|problem| FeedError::Scratch(problem.clone()))
    }

    fn write_rows(&self, file: &NewFile<'_>, format: &RowFormat) -> Result<()> {
        // This feed has no hash of its values, which would show a saved state that they changed.
        self.base.snapshot.check_table().map_err(|error| FeedError::Table(error.to_string()))?;
        let mut writer = RowFileWriter::new(file.as_file(), format);
        for scanned in self.base.scan(Vec::from_iter(0..self.columns.count), 0) {
            if self.is_dropped.load(Relaxed) {
                return Err(damaged());
            }
            file.make_room();
            writer.add(&scanned?.rows)?;
        }
        writer.finish(Vec::new())
    }

    fn open(&self, slot: &Slot) -> Option<(RowFile, Vec<Buffer>)> {
        slot.open(RowFormat::new(&self.inputs, self.columns).ok()?)
    }

    /// Opens a slot's file once this feed or another has written it.
    fn open_or_write(
        &self,
        slot: &Slot,
        write: impl FnOnce(&NewFile<'_>, &RowFormat) -> Result<()>,
    ) -> Result<(RowFile, Vec<Buffer>)> {
        if let Some(found) = self.open(slot) {
            return Ok(found);
        }
        let turn = slot.wait_for_turn(|| !self.is_dropped.load(Relaxed));
        if let Some(found) = self.open(slot) {
            return Ok(found);
        }
        let format = RowFormat::new(&self.inputs, self.columns)?;
        let file = NewFile::create(turn.as_ref()).map_err(FeedError::scratch)?;
        write(&file, &format)?;
        let (file, path) = file.publish().map_err(FeedError::scratch)?;
        RowFile::open(file, path, format)
    }
}

/// The sections of the index, and then the positions.
fn index_sections(
    query: &FeedQuery,
    options: &FeedOptions,
    base: &RowWiseBase,
) -> Result<Vec<Buffer>> {
    let columns = Columns::new(query, options);
    let wanted = indexed_columns(query, options, base);
    let mut index = IndexBuilder::new(query, options).for_columns(&wanted);
    let (mut positions, mut scanned, mut first) = (Vec::<u32>::new(), 0, 0);
    for batch in base.scan(wanted, columns.inputs) {
        let Scanned { rows, selected } = batch?;
        if let Some(selected) = selected {
            let own = selected.iter().zip(scanned..).filter(|(it, _)| *it == Some(true));
            positions.extend(own.map(|(_, position)| position as u32));
            scanned += selected.len();
        }
        let part = Part { first, rows, columns };
        first += part.len();
        index.add(&part)?;
    }
    if first == 0 {
        return Err(FeedError::Empty);
    }
    let mut sections = index.finish()?.into_sections();
    sections.push(Buffer::from_vec(positions));
    Ok(sections)
}

/// The columns that an index needs, and those that are computed, so that an error in one of them
/// comes at the start.
fn indexed_columns(query: &FeedQuery, options: &FeedOptions, base: &RowWiseBase) -> Vec<usize> {
    // Whether these have a null decides their type in Python's batches.
    fn lacks_room_for_null(data_type: &DataType) -> bool {
        match data_type {
            DataType::Dictionary(_, values) => lacks_room_for_null(values),
            other => other.is_integer() || *other == DataType::Boolean,
        }
    }
    let tensors = query.program.outputs().iter().filter(|output| output.data_type == TENSOR);
    let bound_lengths = tensors.filter(|_| options.batch_seconds.is_some());
    let bound_lengths = Vec::from_iter(bound_lengths.flat_map(|output| &output.inputs).copied());
    let columns = Columns::new(query, options);
    let is_computed = |column: usize| !base.columns.outputs()[column].is_input;
    let is_needed = |&column: &usize| match query.program.inputs().fields().get(column) {
        Some(input) => {
            holds_tensor(input.data_type())
                || lacks_room_for_null(input.data_type())
                || query.row_keys == Some(column)
                || bound_lengths.contains(&column)
        }
        None => columns.id != Some(column),
    };
    (0..columns.count).filter(|column| is_needed(column) || is_computed(*column)).collect()
}
