//! All the rows of a stage or of the dataset, from which a [`RowPlan`] is made for each part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_spool::Spool;
use wavefeed_sql::printable;
use wavefeed_store::{KEY, check_column, key_column, storable};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::{Output, Program};
use xxhash_rust::xxh3::xxh3_64;

use super::RowPlan;
use crate::error::{BuildError, Result};

#[derive(Debug)]
pub(crate) struct QueryRows {
    pub(crate) program: Arc<Program>,
    /// The program's inputs, and perhaps more columns.
    pub(crate) rows: Spool,
    /// The column of ids.
    ids: usize,
    /// The ids of rows that have failed already.
    pub(crate) left_out: HashSet<String>,
}

impl QueryRows {
    /// A stage's rows, whose last column has the ids.
    pub(crate) fn of_stage(program: Arc<Program>, rows: Spool) -> Self {
        let ids = program.inputs().fields().len();
        Self { program, rows, ids, left_out: HashSet::default() }
    }

    /// The inputs of a program that has a column `id`, which must be unique.
    pub(crate) fn of_clips(program: Arc<Program>, rows: Spool) -> Result<Self> {
        let ids = id_input(program.outputs())?;
        check_unique(&rows.project(&[ids])?)?;
        Ok(Self { program, rows, ids, left_out: HashSet::default() })
    }

    pub(crate) fn plan(&self, part: usize) -> Result<RowPlan> {
        let rows = self.rows.part(part)?;
        let inputs = rows.project(&Vec::from_iter(0..self.program.inputs().fields().len()))?;
        let ids = as_text(rows.column(self.ids))?;
        let mut plan = RowPlan::new(Arc::clone(&self.program), inputs, ids)?;
        if !self.left_out.is_empty() {
            plan.rows.retain(|&row| !self.left_out.contains(plan.ids.value(row as usize)));
        }
        Ok(plan)
    }
}

/// Whether an output is made of cells. A tensor that is only selected is copied into a pack.
pub(crate) fn is_cell(output: &Output) -> bool {
    !output.is_input || output.data_type == TENSOR
}

/// The columns that store these outputs: each one's values, and after a cell's its keys.
pub(crate) fn stored_fields(outputs: &[Output]) -> Fields {
    let fields = |output: &Output| {
        let is_id = output.name == "id" && !is_cell(output);
        let data_type = if is_id { DataType::Utf8 } else { storable(&output.data_type) };
        let keys = is_cell(output).then(|| Field::new(key_column(&output.name), KEY, true));
        [Field::new(&output.name, data_type, true)].into_iter().chain(keys)
    };
    outputs.iter().flat_map(fields).collect()
}

/// Refuses columns that cannot make a dataset, before anything is computed.
pub(crate) fn check_columns(outputs: &[Output]) -> Result<()> {
    outputs.iter().try_for_each(|output| check_column(&output.name, &output.data_type))?;
    match outputs.iter().map(|output| &output.name).duplicates().next() {
        Some(name) => Err(BuildError::Recipe(format!(
            "the recipe has two columns named `{name}`; rename one with AS"
        ))),
        None => id_input(outputs).map(drop),
    }
}

/// The input that is the column `id`.
fn id_input(outputs: &[Output]) -> Result<usize> {
    let is_id = |it: &&Output| it.name == "id" && !is_cell(it);
    outputs.iter().find(is_id).map(|id| id.inputs[0]).ok_or_else(|| {
        let problem = "a recipe must select a column `id` that names each row; `manifest` has one";
        BuildError::Recipe(problem.into())
    })
}

fn as_text(ids: &ArrayRef) -> Result<StringArray> {
    Ok(cast(ids, &DataType::Utf8)?.as_string::<i32>().clone())
}

/// Fails on a null or repeated id. Only ids whose hashes repeat are compared as text.
fn check_unique(ids: &Spool) -> Result<()> {
    let refuse = |problem: String| Err(BuildError::Recipe(problem));
    if ids.rows() > u32::MAX as usize {
        return refuse("a dataset holds at most 4,294,967,295 rows".into());
    }
    let (mut hashes, mut has_nulls) = (Vec::with_capacity(ids.rows()), false);
    for part in ids.parts() {
        let part = as_text(part?.column(0))?;
        has_nulls |= part.null_count() > 0;
        hashes.extend(part.iter().flatten().map(|id| xxh3_64(id.as_bytes())));
    }
    hashes.par_sort_unstable();
    let repeated: HashSet<_> =
        hashes.windows(2).filter(|it| it[0] == it[1]).map(|it| it[0]).collect();
    if repeated.is_empty() && !has_nulls {
        return Ok(());
    }
    let (mut seen, mut rows) = (HashMap::default(), 1usize..);
    for part in ids.parts() {
        for (id, row) in as_text(part?.column(0))?.iter().zip(&mut rows) {
            let Some(id) = id else {
                return refuse(format!(
                    "the recipe gives row {row} a null `id`; every row needs one"
                ));
            };
            if repeated.contains(&xxh3_64(id.as_bytes()))
                && let Some(first) = seen.insert(id.to_owned(), row)
            {
                return refuse(format!(
                    "the recipe gives rows {first} and {row} the same id, {}; where one clip becomes several rows, add what tells them apart, as in id || '-' || n",
                    printable(id)
                ));
            }
        }
    }
    Ok(())
}
