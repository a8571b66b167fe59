//! One part of a query's rows, with their ids and the [`CellPlan`] for their cells.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::Schema;
use rayon::prelude::*;
use wavefeed_store::{CellKey, Reject, formula_hash, storable};
use wavefeed_udfs::{Output, Program};

use super::{CellColumn, CellIndex, CellPlan, is_cell, stored_fields};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct RowPlan {
    pub(crate) cell_plan: CellPlan,
    pub(crate) ids: StringArray,
    /// The rows to build.
    pub(crate) rows: Vec<u32>,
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

    /// Those of `rows` that lack a cell, and those whose files must be hashed to find out.
    pub(crate) fn rows_to_check(&self, rows: &[u32], cells: &CellIndex) -> Vec<u32> {
        let cell_plan = &self.cell_plan;
        let is_done = |&row: &u32| {
            cell_plan.is_hashed(row)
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

    /// Whether these are all of the part's rows, in order.
    pub(crate) fn is_all(&self, rows: &[u32]) -> bool {
        rows.iter().copied().eq(0..self.ids.len() as u32)
    }

    /// The [`stored_fields`] of these rows, which must have all their cells.
    pub(crate) fn assemble(&self, rows: &[u32], cells: &CellIndex) -> Result<RecordBatch> {
        let (cell_plan, outputs) = (&self.cell_plan, self.cell_plan.program.outputs());
        let kept = (!self.is_all(rows)).then(|| UInt32Array::from(rows.to_vec()));
        let mut columns = Vec::new();
        for (index, Output { name, data_type, inputs, .. }) in outputs.iter().enumerate() {
            let data_type = storable(data_type);
            if let Some(column) = cell_plan.columns.iter().position(|it| it.output == index) {
                let keys: Vec<_> = rows.par_iter().map(|&row| cell_plan.key(column, row)).collect();
                columns.extend([cells.gather(&keys, &data_type)?, CellKey::column(&keys)]);
                continue;
            }
            let all = match name.as_str() {
                "id" => Arc::new(self.ids.clone()),
                _ => cast(cell_plan.inputs.column(inputs[0]), &data_type)?,
            };
            columns.push(kept.as_ref().map_or(Ok(all.clone()), |kept| take(&all, kept, None))?);
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(stored_fields(outputs))), columns)?)
    }
}
