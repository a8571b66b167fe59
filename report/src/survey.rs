//! Reads `facts` once, a part at a time, and keeps what the report needs of it.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use wavefeed_spool::{Spool, SpoolWriter, part_rows};
use wavefeed_sql::{Rows, Session, Statistic};
use wavefeed_tensor::TENSOR;

use crate::error::Result;
use crate::findings::LISTED;
use crate::sample;
use crate::tables::{copied, ids, look_up};

/// The columns that are most of a row's bytes, and that are kept only for a few rows.
const WIDE: [&str; 2] = ["text", "sound"];

pub(crate) struct Survey {
    /// Every row, without the [`WIDE`] columns.
    pub(crate) facts: Spool,
    /// Whole rows, in the order of [`sample::of_facts`].
    pub(crate) sample: RecordBatch,
    /// The whole rows that are the wordiest of their parts.
    pub(crate) wordiest: RecordBatch,
    /// How many rows are wordy. `None` if no row has a text.
    pub(crate) wordy_count: Option<usize>,
}

impl Survey {
    /// Samples `clips` of these rows of `facts`. Replaces the session's table `facts`.
    pub(crate) fn of(session: &mut Session, mut rows: Rows, clips: usize) -> Result<Self> {
        let schema = rows.schema_with(&TENSOR);
        let is_narrow = |&index: &usize| !WIDE.contains(&schema.field(index).name().as_str());
        let narrow = Vec::from_iter((0..schema.fields().len()).filter(is_narrow));
        let mut facts = SpoolWriter::new(schema.project(&narrow)?.into());
        let (mut sample, mut wordiest, mut wordy_count) = (Vec::new(), Vec::new(), None);
        while let Some(part) = next_part(&mut rows, &schema)? {
            facts.push(&part.project(&narrow)?)?;
            sample.push(sample::of_facts(&part, clips)?);
            if sample.iter().map(RecordBatch::num_rows).sum::<usize>() / 2 > clips {
                sample = vec![sample::of_facts(&concat_batches(&schema, &sample)?, clips)?];
            }
            if part["text"].null_count() < part.num_rows() {
                let (count, worst) = wordy(session, part)?;
                *wordy_count.get_or_insert(0) += count;
                wordiest.extend(worst);
            }
        }
        Ok(Self {
            facts: facts.finish()?,
            sample: sample::of_facts(&concat_batches(&schema, &sample)?, clips)?,
            wordiest: concat_batches(&schema, &wordiest)?,
            wordy_count,
        })
    }
}

fn next_part(rows: &mut Rows, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
    let (mut batches, mut count) = (Vec::new(), 0);
    while count < part_rows()
        && let Some(batch) = rows.next_with_tensors().transpose()?
    {
        count += batch.num_rows();
        batches.push(batch);
    }
    Ok((count > 0).then(|| concat_batches(schema, &batches)).transpose()?)
}

/// How many of these facts are wordy, and the rows of those that a list would show.
fn wordy(session: &mut Session, facts: RecordBatch) -> Result<(usize, Option<RecordBatch>)> {
    session.set_table("facts", facts)?;
    let query = Statistic::WORDY.sql;
    let found = session.sql(&format!("SELECT 1 FROM ({query})"))?;
    let count = found.map(|rows| Ok(rows?.num_rows())).sum::<Result<usize>>()?;
    if count == 0 {
        return Ok((0, None));
    }
    let worst = session.collect(&format!("{query} LIMIT {LISTED}"))?;
    Ok((count, Some(copied(&look_up(session, "facts", "*", ids(&worst))?)?)))
}
