//! How much audio a table holds, as `wavefeed stats` prints it.

use std::iter;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Float64Type, Schema};
use wavefeed_feed::{MixQuery, Share};
use wavefeed_spool::{Spool, SpoolWriter};
use wavefeed_tensor::TENSOR;

use crate::error::{Result, refuse};
use crate::mix_table::DATASET;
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
    /// For a mix, each dataset's part in an epoch of the rows in scope, if those can make one.
    pub datasets: Option<Vec<Share>>,
}

impl Session {
    /// Summarises the rows of `clips` or `manifest` that are in scope, in total and by group.
    pub fn statistics(&mut self, scope: &Scope) -> Result<Statistics> {
        if facts::seconds(&*self.main_schema()?).is_none() {
            return refuse(
                "the dataset has no audio and no `duration` to measure; use `wavefeed sql`",
            );
        }
        let datasets = self.catalog.mix.clone().map(|mix| self.shares(&mix, scope));
        let datasets = datasets.transpose()?.flatten();
        let mut rows = self.facts(scope, &["key", "seconds"])?;
        let schema = rows.schema_with(&TENSOR);
        let facts = SpoolWriter::write_all(schema, iter::from_fn(|| rows.next_with_tensors()))?;
        let total = self.total(&facts)?;
        self.set_table("facts", facts)?;
        let groups = scope.by.as_ref().map(|_| self.sql(Statistic::SUMMARY.sql)?.collect_all());
        let histogram = self.collect(Statistic::HISTOGRAM.sql)?;
        Ok(Statistics { total, groups: groups.transpose()?, histogram, datasets })
    }

    fn shares(&mut self, mix: &MixQuery, scope: &Scope) -> Result<Option<Vec<Share>>> {
        let scope = Scope { by: Some(DATASET.into()), filter: scope.filter.clone() };
        let (mut rows, mut shares) = (self.facts(&scope, &["key", "seconds"])?, mix.empty_shares());
        while let Some(rows) = rows.next_with_tensors().transpose()? {
            let (names, seconds) = (rows["key"].as_string::<i32>(), &rows["seconds"]);
            for (name, seconds) in names.iter().zip(seconds.as_primitive::<Float64Type>()) {
                if let Some(share) = shares.iter_mut().find(|it| Some(it.dataset.as_str()) == name)
                {
                    share.clips += 1;
                    share.seconds += seconds.unwrap_or(0.0);
                }
            }
        }
        Ok(mix.shares.divide(shares, None).ok())
    }

    /// The summary of these facts as one group. It replaces the table `facts`.
    pub fn total(&mut self, facts: &Spool) -> Result<RecordBatch> {
        let fields = [("key", DataType::Boolean), ("seconds", DataType::Float64)];
        let fields = fields.map(|(name, data_type)| Field::new(name, data_type, true));
        let schema = Arc::new(Schema::new(fields.to_vec()));
        let with_one_key = facts.select(&["seconds"])?.parts().map(|part| {
            let seconds = part?.remove_column(0);
            let key = new_null_array(&DataType::Boolean, seconds.len());
            RecordBatch::try_new(Arc::clone(&schema), vec![key, seconds])
        });
        self.set_table("facts", SpoolWriter::write_all(Arc::clone(&schema), with_one_key)?)?;
        let mut total = self.collect(Statistic::SUMMARY.sql)?;
        total.remove_column(0);
        Ok(total)
    }
}
