//! The cells that some rows should have: their keys, and how to compute them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{cast, take_record_batch};
use itertools::Itertools;
use wavefeed_store::{CellKey, storable};
use wavefeed_tensor::{AudioRef, Leaves};
use wavefeed_udfs::{Error, Failure, Output, Program};

use super::AudioFiles;
use super::keys::KeyHasher;
use crate::BuildError;
use crate::error::Result;

/// One of a program's outputs that is made of cells.
#[derive(Clone, Copy, Debug)]
pub struct CellColumn {
    /// Its position among the program's outputs.
    pub output: usize,
    /// The hash of its formula.
    pub formula: u128,
}

/// Everything needed to run a shard. Methods identify a column by its index in `columns`.
#[derive(Debug)]
pub struct CellPlan {
    /// The program that computes the cells.
    pub program: Arc<Program>,
    /// The program's inputs for every row.
    pub inputs: RecordBatch,
    /// The outputs that are stored as cells.
    pub columns: Vec<CellColumn>,
    /// The inputs that cells depend on.
    pub used: Vec<usize>,
    /// The files that the inputs refer to.
    pub audio_files: AudioFiles,
    keys: KeyHasher,
}

impl CellPlan {
    /// Creates the plan without accessing any file.
    pub fn new(
        program: Arc<Program>,
        columns: Vec<CellColumn>,
        inputs: RecordBatch,
    ) -> Result<Self> {
        let needs = columns.iter().flat_map(|column| &program.outputs()[column.output].inputs);
        let used: Vec<_> = needs.copied().unique().collect();
        let (audio_files, keys) =
            (AudioFiles::find(&inputs, &used), KeyHasher::new(&inputs, &used)?);
        program.context().packs().require_all_checks();
        Ok(Self { program, inputs, columns, used, audio_files, keys })
    }

    /// Prepares to compute: a file that is fetched from a bucket to be hashed is then decoded from
    /// a local copy.
    pub fn keep_copies(&self) {
        self.audio_files.keep_in(self.program.context().copies());
    }

    /// The program's output for one of [`Self::columns`].
    pub fn output(&self, column: usize) -> &Output {
        &self.program.outputs()[self.columns[column].output]
    }

    /// The key of a cell. Hashes the row's files if they are not hashed yet.
    pub(crate) fn key(&self, column: usize, row: u32) -> CellKey {
        let (formula, output) = (self.columns[column].formula, self.output(column));
        self.keys.key(formula, output, row as usize, &self.audio_files)
    }

    /// Whether a row's keys are known without reading a file.
    pub(crate) fn is_hashed(&self, row: u32) -> bool {
        self.audio_files.of_row(row).all(|audio_file| audio_file.is_hashed())
    }

    /// The columns in which a row lacks its cell.
    pub(crate) fn missing(&self, row: u32, has: impl Fn(CellKey) -> bool) -> Result<Vec<usize>> {
        self.audio_files.hash_row(row)?;
        Ok((0..self.columns.len()).filter(|&column| !has(self.key(column, row))).collect())
    }

    /// The first audio reference that a row's cells depend on.
    pub(crate) fn audio(&self, row: u32) -> Option<AudioRef<'_>> {
        let at =
            |&input: &usize| Leaves::new(self.inputs.column(input))?.first_reference(row as usize);
        self.used.iter().find_map(at)
    }

    /// Computes some columns of some rows, in the types that a dataset holds.
    pub(crate) fn compute(
        &self,
        rows: &[u32],
        columns: &[usize],
    ) -> Result<Vec<ArrayRef>, Failure<BuildError>> {
        let inputs = take_record_batch(&self.inputs, &UInt32Array::from(rows.to_vec()));
        let outputs: Vec<_> = columns.iter().map(|&column| self.columns[column].output).collect();
        let values =
            self.program.run(&inputs.map_err(|error| Failure::Job(error.into()))?, &outputs)?;
        let stored = values.iter().map(|values| cast(values, &storable(values.data_type())));
        stored.try_collect().map_err(|error| Failure::Row(Error::Sql(error.into())))
    }
}
