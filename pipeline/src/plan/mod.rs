//! A planned build: the rows that the recipe selects, and the [`CellPlan`] for their cells.

mod audio_file;
mod audio_files;
mod cell_index;
mod cell_plan;
mod content;
mod keys;
mod resolved_request;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::{HashMap, HashMapExt, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_manifest::may_repeat;
use wavefeed_sql::{NamedTable, RecipePlan, Session, printable};
use wavefeed_store::{Origin, Progress, Reject, Snapshot, Store, check_column, storable};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::Output;
use xxhash_rust::xxh3::xxh3_128;

use crate::ArraySlice;
use crate::error::{BuildError, Result};

pub use self::cell_index::CellIndex;

pub use self::audio_file::{AudioFile, FileIdentity};
pub use self::audio_files::AudioFiles;
pub use self::cell_plan::{CellColumn, CellPlan};
pub use self::content::Content;
pub(crate) use self::keys::{chain, hash_span};
pub(crate) use self::resolved_request::{ResolvedRequest, recorded_functions};

#[derive(Debug)]
pub(crate) struct BuildPlan {
    pub(crate) cell_plan: CellPlan,
    pub(crate) ids: StringArray,
    /// The rows to build: those in this build's slice that are not in `unreadable`.
    pub(crate) rows: Vec<u32>,
    /// Rows that failed during planning, because a file's header could not be read.
    pub(crate) unreadable: Vec<Reject>,
    /// The number of rows in all slices, including failed rows.
    pub(crate) all_rows: usize,
    pub(crate) origin: Origin,
    pub(crate) tables: Vec<NamedTable>,
    /// The attachments that store the rows of in-memory sources and of named tables.
    pub(crate) kept_rows: BTreeMap<String, RecordBatch>,
    /// Source datasets, held so that `gc` keeps their payloads during the build.
    _borrowed: Vec<Snapshot>,
}

impl BuildPlan {
    pub(crate) fn new(
        request: &ResolvedRequest,
        store: Option<&Store>,
        progress: &Progress,
    ) -> Result<Self> {
        let mut session = Session::over_sources(request.sources.clone())?;
        if request.is_first_reading {
            session.detected().iter().for_each(|line| progress.note(line.clone()));
        }
        session.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
        let RecipePlan { program, inputs, unreadable, normal_sql } =
            session.plan_recipe(&request.sql, request.seed)?;
        let tables = session.named_tables().to_vec();
        // Dropping the session here frees the manifest's rows.
        let (bases, borrowed) = (session.bases().to_vec(), session.into_borrowed());
        check_columns(program.outputs())?;
        let ids = unique_ids(program.outputs(), &inputs)?;

        let outputs = program.outputs().iter().enumerate();
        let (columns, formulas) = outputs
            .filter(|(_, output)| !output.is_input || output.data_type == TENSOR)
            .map(|(output, Output { name, formula, .. })| {
                let column = CellColumn { output, formula: xxh3_128(formula.as_bytes()) };
                (column, (name.clone(), formula.clone()))
            })
            .unzip();
        let origin =
            request.origin(&normal_sql, &bases, &tables, formulas, &program.user_functions());
        let kept_rows = request.rows_to_keep(&tables);
        let mut cell_plan = CellPlan::new(Arc::new(program), columns, inputs)?;

        let failed: HashSet<_> = unreadable.iter().map(|reject| reject.id.as_str()).collect();
        let mut rows: Vec<_> = (0..ids.len() as u32)
            .filter(|&row| failed.is_empty() || !failed.contains(ids.value(row as usize)))
            .collect();
        let all_rows = rows.len() + unreadable.len();
        if let Some(ArraySlice { index, count }) = request.slice {
            // Slice by audio file, so that only one process reads each file.
            let unit = |row| cell_plan.audio_files.indices_in(row).next().unwrap_or(row);
            rows.retain(|&row| unit(row) as usize % count == index);
        }
        cell_plan.audio_files.look_up(&rows, store)?;
        cell_plan.audio_files.ffmpeg_in_use()?;
        Ok(Self {
            cell_plan,
            ids,
            rows,
            unreadable,
            all_rows,
            origin,
            tables,
            kept_rows,
            _borrowed: borrowed,
        })
    }

    /// The rows that lack a cell, and those whose files must be hashed to find out.
    pub(crate) fn rows_to_check(&self, cells: &CellIndex) -> Vec<u32> {
        let cell_plan = &self.cell_plan;
        let is_done = |&row: &u32| {
            cell_plan.audio_files.of_row(row).all(|audio_file| audio_file.is_hashed())
                && (0..cell_plan.columns.len()).all(|column| cells.has(cell_plan.key(column, row)))
        };
        self.rows.par_iter().copied().filter(|row| !is_done(row)).collect()
    }

    pub(crate) fn reject(&self, row: u32, reason: String) -> Reject {
        let path = self.cell_plan.audio(row).map(|audio| audio.path.into_owned());
        Reject { id: self.ids.value(row as usize).to_owned(), path, reason }
    }

    /// Frees everything but the origin, which the commit still needs.
    pub(crate) fn into_origin(self) -> Origin {
        self.origin
    }

    /// The values of a column that is not made of cells.
    pub(crate) fn plain_column(&self, output: &Output) -> Result<ArrayRef> {
        match output.name.as_str() {
            "id" => Ok(Arc::new(self.ids.clone())),
            _ => Ok(cast(
                self.cell_plan.inputs.column(output.inputs[0]),
                &storable(&output.data_type),
            )?),
        }
    }
}

fn check_columns(outputs: &[Output]) -> Result<()> {
    outputs.iter().try_for_each(|output| check_column(&output.name, &output.data_type))?;
    match outputs.iter().map(|output| &output.name).duplicates().next() {
        Some(name) => Err(BuildError::Recipe(format!(
            "the recipe has two columns named `{name}`; rename one with AS"
        ))),
        None => Ok(()),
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
