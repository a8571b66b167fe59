//! A planned build: its rows, its program and its keys.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::DataType;
use rayon::prelude::*;
use wavefeed_datasets::store::{Origin, Reject, Store, check_column, storable};
use wavefeed_sql::{RecipePlan, Session, printable};
use wavefeed_udfs::{AudioColumn, Output, Program, TENSOR};

use crate::Progress;
use crate::cells::Cells;
use crate::error::{BuildError, Result};
use crate::keys::{Key, Keys};
use crate::request::Order;

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) program: Program,
    pub(crate) inputs: RecordBatch,
    pub(crate) ids: StringArray,
    /// The rows to build, without those in `unreadable`.
    pub(crate) rows: Vec<u32>,
    /// Rows that failed already, when their header was needed.
    pub(crate) unreadable: Vec<Reject>,
    /// The program's outputs that are made of cells. The others are inputs as they are.
    pub(crate) columns: Vec<usize>,
    /// The inputs that cells depend on.
    pub(crate) used: Vec<usize>,
    pub(crate) keys: Keys,
    pub(crate) origin: Origin,
    /// Keeps source datasets safe from `gc`.
    _session: Session,
}

impl Job {
    pub(crate) fn plan(order: &Order, store: Option<&Store>, progress: &Progress) -> Result<Self> {
        let mut session = Session::over_sources(order.sources.clone())?;
        session.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
        let RecipePlan { program, inputs, unreadable, normal_sql } =
            session.plan_recipe(&order.sql, order.seed)?;
        let outputs = program.outputs();
        let mut names = HashSet::new();
        for output in outputs {
            check_column(&output.name, &output.data_type)?;
            if !names.insert(&output.name) {
                return Err(BuildError::Recipe(format!(
                    "the recipe has two columns named `{}`; rename one with AS",
                    output.name
                )));
            }
        }
        let ids = unique_ids(outputs, &inputs)?;
        let failed: HashSet<_> = unreadable.iter().map(|reject| reject.id.as_str()).collect();
        let rows = (0..ids.len() as u32)
            .filter(|&row| !failed.contains(ids.value(row as usize)))
            .collect();

        let is_cells = |output: &Output| !output.is_input || output.data_type == TENSOR;
        let columns: Vec<_> =
            (0..outputs.len()).filter(|&column| is_cells(&outputs[column])).collect();
        let mut seen = HashSet::new();
        let used: Vec<_> = columns
            .iter()
            .flat_map(|&column| &outputs[column].inputs)
            .copied()
            .filter(|&input| seen.insert(input))
            .collect();
        let formulas = columns
            .iter()
            .map(|&column| (outputs[column].name.clone(), outputs[column].formula.clone()))
            .collect();
        let origin = order.origin(&normal_sql, session.bases(), formulas);
        let keys = Keys::new(&inputs, &used, store)?;
        Ok(Self {
            program,
            inputs,
            ids,
            rows,
            unreadable,
            columns,
            used,
            keys,
            origin,
            _session: session,
        })
    }

    pub(crate) fn output(&self, column: usize) -> &Output {
        &self.program.outputs()[column]
    }

    pub(crate) fn key(&self, column: usize, row: u32) -> Key {
        self.keys.key(self.output(column), row as usize)
    }

    /// The rows that may lack a cell: those that do, and those whose files must be read to know.
    pub(crate) fn rows_in_doubt(&self, cells: &Cells) -> Vec<u32> {
        let is_done = |column: usize, row: u32| {
            self.keys.is_at_hand(self.output(column), row as usize)
                && cells.has(self.key(column, row))
        };
        self.rows
            .par_iter()
            .copied()
            .filter(|&row| !self.columns.iter().all(|&column| is_done(column, row)))
            .collect()
    }

    /// The columns in which a row lacks its cell. This hashes the row's files if need be.
    pub(crate) fn missing(&self, row: u32, cells: &Cells) -> Vec<usize> {
        self.columns.iter().copied().filter(|&column| !cells.has(self.key(column, row))).collect()
    }

    /// Computes some columns of some rows, in the types that a dataset holds.
    pub(crate) fn compute(&self, rows: &[u32], columns: &[usize]) -> Result<Vec<ArrayRef>, String> {
        let inputs = take_record_batch(&self.inputs, &UInt32Array::from(rows.to_vec()))
            .map_err(|error| error.to_string())?;
        let values = self.program.run(&inputs, columns).map_err(|error| error.to_string())?;
        values
            .iter()
            .map(|values| {
                cast(values, &storable(values.data_type())).map_err(|error| error.to_string())
            })
            .collect()
    }

    pub(crate) fn reject(&self, row: u32, reason: String) -> Reject {
        let audio = self
            .used
            .iter()
            .find_map(|&input| AudioColumn::new(self.inputs.column(input))?.get(row as usize));
        Reject {
            id: self.ids.value(row as usize).to_owned(),
            path: audio.map(|audio| audio.path.into_owned()),
            reason,
        }
    }

    /// The values of a column that is not made of cells.
    pub(crate) fn plain_column(&self, output: &Output) -> Result<ArrayRef> {
        match output.name.as_str() {
            "id" => Ok(Arc::new(self.ids.clone())),
            _ => Ok(cast(self.inputs.column(output.inputs[0]), &storable(&output.data_type))?),
        }
    }
}

fn unique_ids(outputs: &[Output], inputs: &RecordBatch) -> Result<StringArray> {
    let refuse = |problem: String| Err(BuildError::Recipe(problem));
    let Some(id) = outputs
        .iter()
        .find(|output| output.name == "id" && output.is_input && output.data_type != TENSOR)
    else {
        return refuse(
            "a recipe must select a column `id` that names each row; `manifest` has one".into(),
        );
    };
    if inputs.num_rows() > u32::MAX as usize {
        return refuse("a dataset holds at most 4,294,967,295 rows".into());
    }
    let ids = cast(inputs.column(id.inputs[0]), &DataType::Utf8)?.as_string::<i32>().clone();
    let mut seen = HashMap::with_capacity(ids.len());
    for (row, id) in ids.iter().enumerate() {
        let Some(id) = id else {
            return refuse(format!(
                "the recipe gives row {} a null `id`; every row needs one",
                row + 1
            ));
        };
        if let Some(first) = seen.insert(id, row) {
            return refuse(format!(
                "the recipe gives rows {} and {} the same id, {}; where one clip becomes several rows, add what tells them apart, as in id || '-' || n",
                first + 1,
                row + 1,
                printable(id)
            ));
        }
    }
    Ok(ids)
}
