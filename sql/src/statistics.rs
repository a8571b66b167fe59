//! Hours, percentiles and a histogram of durations. The queries are the files in `statistics/`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use wavefeed_datasets::block_on;
use wavefeed_udfs::{AudioRef, TENSOR};

use crate::Session;
use crate::calls::{parse_expr, quoted};
use crate::error::{Result, refuse};
use crate::tables::Table;

const SUMMARY: &str = include_str!("../statistics/summary.sql");
const HISTOGRAM: &str = include_str!("../statistics/histogram.sql");

/// How much sound a table holds, and how long its clips are.
#[derive(Debug)]
pub struct Statistics {
    /// One row, or none for no clips: `clips`, `seconds`, `hours`, `min`, `p5`, `median`, `mean`, `p95`, `p99`, `max`.
    pub total: RecordBatch,
    /// The same for each group, after its `key`, if groups were asked for.
    pub groups: Option<RecordBatch>,
    /// `from_seconds`, `to_seconds` and `clips` of each bin.
    pub histogram: RecordBatch,
    /// Names files that could not be measured.
    pub warning: Option<String>,
}

impl Session {
    /// Describes the rows of `clips` or `manifest` that pass `filter`, in all and by the value of `by`.
    pub fn statistics(&mut self, by: Option<&str>, filter: Option<&str>) -> Result<Statistics> {
        let (key, filter) = (
            parse_expr(by.unwrap_or("0"), "--by")?,
            parse_expr(filter.unwrap_or("true"), "--where")?,
        );
        let query = format!(
            "SELECT {key} AS key, CAST({} AS DOUBLE) AS seconds FROM {} WHERE {filter}",
            self.seconds()?,
            self.main_table()
        );
        let mut rows = self.sql(&query)?;
        let lengths = rows.collect_all()?;

        let mut all = lengths.clone().into_parts().1;
        all[0] = arrow::array::new_null_array(all[0].data_type(), lengths.num_rows());
        let all = RecordBatch::try_new(lengths.schema(), all)?;
        let mut total = self.over_lengths(all.clone(), SUMMARY)?;
        total.remove_column(0);
        let groups = by.map(|_| self.over_lengths(lengths, SUMMARY)).transpose()?;
        Ok(Statistics {
            total,
            groups,
            histogram: self.over_lengths(all, HISTOGRAM)?,
            warning: rows.warning(),
        })
    }

    /// SQL for a row's seconds: of its first tensor, or else as its manifest says.
    fn seconds(&self) -> Result<String> {
        let schema = block_on(self.engine().table_provider(self.main_table()).boxed())?.schema();
        let tensor = schema.fields().iter().find(|field| *field.data_type() == TENSOR);
        let reference = schema.fields().iter().find(|field| AudioRef::is_type(field.data_type()));
        match (tensor, schema.column_with_name("duration"), reference) {
            (Some(sound), _, _) | (None, None, Some(sound)) => {
                Ok(format!("seconds({})", quoted(sound.name())))
            }
            (None, Some(_), _) => Ok("duration".into()),
            (None, None, None) => {
                refuse("the dataset has no sound and no `duration` to measure; use `wavefeed sql`")
            }
        }
    }

    fn over_lengths(&mut self, lengths: RecordBatch, query: &str) -> Result<RecordBatch> {
        self.engine().deregister_table("lengths")?;
        self.engine().register_table("lengths", Arc::new(Table::InMemory(lengths)))?;
        self.sql(query)?.collect_all()
    }
}
