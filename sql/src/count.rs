//! Counts a query's rows without computing its columns.

use datafusion::prelude::lit;
use futures::FutureExt;
use wavefeed_store::block_on;

use crate::error::Result;
use crate::stack::with_large_stack;
use crate::{Session, search};

impl Session {
    /// How many rows a query has. `None` if choosing them takes payloads or a user's function,
    /// which would then be computed twice.
    pub fn count_if_cheap(&mut self, query: &str) -> Result<Option<usize>> {
        with_large_stack(0, || {
            let rows = self.frame(query)?.select(vec![lit(1)])?;
            let plan = rows.clone().into_optimized_plan()?;
            let is_costly = search::plan_reads_payloads(&plan)
                || search::find_in_plan(&plan, search::user_call).is_some();
            Ok(if is_costly { None } else { Some(block_on(rows.count().boxed())?) })
        })
    }
}
