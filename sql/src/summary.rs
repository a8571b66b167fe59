//! How much audio a table holds, as `wavefeed stats` prints it.

use arrow::array::{RecordBatch, new_null_array};

use crate::error::{Result, refuse};
use crate::{Scope, Session, Statistic, facts};

/// How much audio a table holds, and how long its clips are.
#[derive(Debug)]
pub struct Statistics {
    /// One row, or none for no clips: `clips`, `seconds`, `hours`, `min`, `p5`, `median`, `mean`, `p95`, `p99`, `max`.
    pub total: RecordBatch,
    /// The same for each group, after its `key`, if groups were asked for.
    pub groups: Option<RecordBatch>,
    /// `from_seconds`, `to_seconds` and `clips` of each bin.
    pub histogram: RecordBatch,
}

impl Session {
    /// Summarises the rows of `clips` or `manifest` that are in scope, in total and by group.
    pub fn statistics(&mut self, scope: &Scope) -> Result<Statistics> {
        if facts::seconds(&*self.main_schema()?).is_none() {
            return refuse(
                "the dataset has no audio and no `duration` to measure; use `wavefeed sql`",
            );
        }
        let facts = self.facts(scope, &["key", "seconds"])?;
        let total = self.total(&facts)?;
        self.set_table("facts", facts)?;
        let groups = scope.by.as_ref().map(|_| self.sql(Statistic::SUMMARY.sql)?.collect_all());
        let histogram = self.collect(Statistic::HISTOGRAM.sql)?;
        Ok(Statistics { total, groups: groups.transpose()?, histogram })
    }

    /// The summary of these facts as one group. It replaces the table `facts`.
    pub fn total(&mut self, facts: &RecordBatch) -> Result<RecordBatch> {
        let (schema, mut columns, rows) = facts.clone().into_parts();
        let key = schema.index_of("key")?;
        columns[key] = new_null_array(columns[key].data_type(), rows);
        self.set_table("facts", RecordBatch::try_new(schema, columns)?)?;
        let mut total = self.collect(Statistic::SUMMARY.sql)?;
        total.remove_column(0);
        Ok(total)
    }
}
