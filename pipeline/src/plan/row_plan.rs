//! Rows with their ids and the [`CellPlan`] for their cells: those of a stage, or of the dataset.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_manifest::may_repeat;
use wavefeed_sql::printable;
use wavefeed_store::{CellKey, Reject, check_column, formula_hash, storable};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::{Output, Program};

use super::{CellColumn, CellIndex, CellPlan};
use crate::error::{BuildError, Result};

#[derive(Debug)]
pub(crate) struct RowPlan {
    pub(crate) cell_plan: CellPlan,
    pub(crate) ids: StringArray,
    /// The rows to build.
    pub(crate) rows: Vec<u32>,
}

/// One of a program's outputs for some rows.
pub(crate) struct Assembled<'a> {
    pub(crate) output: &'a Output,
    pub(crate) values: ArrayRef,
    /// `None` unless the values are cells.
    pub(crate) keys: Option<ArrayRef>,
}

impl RowPlan {
    pub(crate) fn new(
        program: Arc<Program>,
        inputs: RecordBatch,
        ids: StringArray,
    ) -> Result<Self> {
        let columns = (program.outputs().iter().enumerate())
            .filter(|(_, output)| is_cell(output))
            .map(|(output, it)| CellColumn { output, formula: formula_hash(&it.formula) });
        let cell_plan = CellPlan::new(Arc::clone(&program), columns.collect(), inputs)?;
        Ok(Self { cell_plan, rows: (0..ids.len() as u32).collect(), ids })
    }

    /// The plan of a program that has a column `id`, which must be unique.
    pub(crate) fn of_clips(program: Arc<Program>, inputs: RecordBatch) -> Result<Self> {
        let ids = unique_ids(program.outputs(), &inputs)?;
        Self::new(program, inputs, ids)
    }

    /// Those of `rows` that lack a cell, and those whose files must be hashed to find out.
    pub(crate) fn rows_to_check(&self, rows: &[u32], cells: &CellIndex) -> Vec<u32> {
        let cell_plan = &self.cell_plan;
        let is_done = |&row: &u32| {
            cell_plan.audio_files.of_row(row).all(|audio_file| audio_file.is_hashed())
                && (0..cell_plan.columns.len()).all(|column| cells.has(cell_plan.key(column, row)))
        };
        rows.par_iter().copied().filter(|row| !is_done(row)).collect()
    }

    /// A row's id or, in a stage whose rows have none, its audio.
    pub(crate) fn name_of(&self, row: u32) -> String {
        match (self.ids.value(row as usize), self.cell_plan.audio(row)) {
            ("", Some(audio)) => audio.to_string(),
            (id, _) => id.to_owned(),
        }
    }

    pub(crate) fn reject(&self, row: u32, reason: String) -> Reject {
        let path = self.cell_plan.audio(row).map(|audio| audio.path.into_owned());
        Reject { id: self.name_of(row), path, reason }
    }

    /// Every output for these rows, which must have all their cells.
    pub(crate) fn assemble<'a>(
        &'a self,
        rows: &[u32],
        cells: &CellIndex,
    ) -> Result<Vec<Assembled<'a>>> {
        let cell_plan = &self.cell_plan;
        let is_all = rows.iter().copied().eq(0..self.ids.len() as u32);
        let kept = (!is_all).then(|| UInt32Array::from(rows.to_vec()));
        let assemble = |(index, output): (usize, &'a Output)| {
            let Output { name, data_type, inputs, .. } = output;
            let data_type = storable(data_type);
            if let Some(column) = cell_plan.columns.iter().position(|it| it.output == index) {
                let keys: Vec<_> = rows.par_iter().map(|&row| cell_plan.key(column, row)).collect();
                let values = cells.gather(&keys, &data_type)?;
                return Ok(Assembled { output, values, keys: Some(CellKey::column(&keys)) });
            }
            let all = match name.as_str() {
                "id" => Arc::new(self.ids.clone()),
                _ => cast(cell_plan.inputs.column(inputs[0]), &data_type)?,
            };
            let values = kept.as_ref().map_or(Ok(all.clone()), |kept| take(&all, kept, None))?;
            Ok(Assembled { output, values, keys: None })
        };
        cell_plan.program.outputs().iter().enumerate().map(assemble).collect()
    }
}

/// Whether an output is made of cells. A tensor that is only selected is copied into a pack.
pub(crate) fn is_cell(output: &Output) -> bool {
    !output.is_input || output.data_type == TENSOR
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
    let is_id = |it: &&Output| it.name == "id" && it.is_input && it.data_type != TENSOR;
    outputs.iter().find(is_id).map(|id| id.inputs[0]).ok_or_else(|| {
        let problem = "a recipe must select a column `id` that names each row; `manifest` has one";
        BuildError::Recipe(problem.into())
    })
}

fn unique_ids(outputs: &[Output], inputs: &RecordBatch) -> Result<StringArray> {
    let refuse = |problem: String| Err(BuildError::Recipe(problem));
    if inputs.num_rows() > u32::MAX as usize {
        return refuse("a dataset holds at most 4,294,967,295 rows".into());
    }
    let ids = cast(inputs.column(id_input(outputs)?), &DataType::Utf8)?.as_string::<i32>().clone();
    if ids.null_count() == 0 && !may_repeat(&ids) {
        return Ok(ids);
    }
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
