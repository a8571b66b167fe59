//! The names that a query can use.

use std::collections::BTreeSet;

use futures::FutureExt;
use wavefeed_store::block_on;

use crate::Session;
use crate::error::Result;

/// What a session's queries can name.
#[derive(Debug, Default)]
pub struct Names {
    /// The session's tables.
    pub tables: BTreeSet<String>,
    /// The columns of the tables that have been read so far.
    pub columns: BTreeSet<String>,
    /// Our functions and DataFusion's.
    pub functions: BTreeSet<String>,
}

impl Session {
    /// What queries can name now.
    pub fn names(&self) -> Result<Names> {
        let state = self.catalog.engine.state();
        let functions = (state.scalar_functions().keys())
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys());
        let functions = functions.filter(|name| !name.starts_with("__")).cloned().collect();
        let mut names =
            Names { functions, tables: self.catalog.table_names()?, ..Names::default() };
        let schema = state.schema_for_ref(self.main_table())?;
        for name in &names.tables {
            if let Some(table) = block_on(schema.table(name).boxed())? {
                names.columns.extend(table.schema().fields().iter().map(|f| f.name().clone()));
            }
        }
        names.tables.extend(["facts", "levels"].map(String::from));
        Ok(names)
    }
}
