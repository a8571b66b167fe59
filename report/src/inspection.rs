//! Decodes a sample of the clips.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema, UInt64Type};
use rayon::prelude::*;
use wavefeed_sql::{Session, Statistic};
use wavefeed_store::Reject;
use wavefeed_tensor::{AudioColumn, TENSOR, tensors};

use crate::error::Result;
use crate::tables::with_column;

/// Results are concatenated this many rows at a time.
const CHUNK: usize = 4096;

/// The result of decoding the sample.
pub(crate) struct Inspection {
    /// The table `levels` for the clips that could be decoded, without the waveforms.
    pub(crate) levels: RecordBatch,
    /// The clips that could not be decoded.
    pub(crate) unreadable: Vec<Reject>,
    /// Maps a clip's `content` to the hash of its decoded samples.
    decoded: HashMap<u64, u64>,
}

impl Inspection {
    /// Runs `levels.sql` one row at a time, so that a broken file fails only its own row. Replaces
    /// the session's table `facts`.
    pub(crate) fn of(
        session: &mut Session,
        sample: &RecordBatch,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Self> {
        session.set_table("facts", sample.clone())?;
        let plan = session.plan_recipe(Statistic::LEVELS.sql, 0)?;
        let (program, inputs) = (&plan.program, plan.inputs()?.to_batch()?);
        let outputs = Vec::from_iter(0..program.outputs().len());
        let measures = program.outputs().iter().filter(|output| output.data_type != TENSOR);
        let fields =
            measures.map(|output| Field::new(&output.name, output.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

        let rows = Vec::from_iter(0..sample.num_rows());
        let inspect = |&row: &usize| {
            let columns = program.run(&inputs.slice(row, 1), &outputs);
            progress(rows.len());
            let (waves, measures): (Vec<ArrayRef>, _) =
                columns?.into_iter().partition(|column| *column.data_type() == TENSOR);
            let hash = waves.iter().flat_map(tensors).flatten().map(|wave| wave.content_hash());
            Ok((measures, hash.map(|hash| hash as u64).next()))
        };

        let contents = Vec::from_iter(sample["content"].as_primitive::<UInt64Type>());
        let (mut levels, mut unreadable, mut decoded) = (Vec::new(), Vec::new(), HashMap::new());
        for chunk in rows.chunks(CHUNK) {
            let results: Vec<wavefeed_udfs::Result<_>> = chunk.par_iter().map(inspect).collect();
            let mut measured = Vec::new();
            for (&row, result) in chunk.iter().zip(results) {
                match result {
                    Ok((measures, hash)) => {
                        measured.push(RecordBatch::try_new(Arc::clone(&schema), measures)?);
                        decoded.extend(contents[row].zip(hash));
                    }
                    Err(error) => unreadable.push(reject(sample, row, error.to_string())),
                }
            }
            levels.push(concat_batches(&schema, &measured)?);
        }
        Ok(Self { levels: concat_batches(&schema, &levels)?, unreadable, decoded })
    }

    /// Sets each decoded clip's `content` to the hash of its samples, so that copies of a file
    /// count as duplicates.
    pub(crate) fn with_sample_hashes(&self, facts: &RecordBatch) -> Result<RecordBatch> {
        let contents = facts["content"].as_primitive::<UInt64Type>();
        let contents: UInt64Array =
            contents.unary(|hash| *self.decoded.get(&hash).unwrap_or(&hash));
        with_column(facts, "content", Arc::new(contents))
    }
}

fn reject(sample: &RecordBatch, row: usize, reason: String) -> Reject {
    let audio = AudioColumn::new(&sample["sound"]).and_then(|column| column.get(row));
    let id = sample["id"].as_string_view().value(row).to_owned();
    Reject { id, path: audio.map(|audio| audio.path.into_owned()), reason }
}
