//! Runs queries, and the bases of recipes and feeds, over a set of tables.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::prelude::DataFrame;
use datafusion::sql::sqlparser::ast::Statement;
use futures::FutureExt;
use wavefeed_manifest::{Input, ReadOptions};
use wavefeed_spool::Spool;
use wavefeed_store::{Reject, Snapshot, block_on, hash_rows};
use wavefeed_tensor::{Tensor, tensors};
use wavefeed_udfs::{Functions, Value};
use xxhash_rust::xxh3::Xxh3Default;

use crate::calls::{self, quoted};
use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::execute::{self, collect};
use crate::facts::{self, Files, Scope, first, is_reference, is_tensor};
use crate::mix_table::MixTable;
use crate::recipe_plan::RecipePlan;
use crate::split::{QuerySplit, Use};
use crate::stack::with_large_stack;
use crate::{LoadedTensor, NamedTable, Rows, Sources, Statistic, picks, planner, rows};

/// Tables, and our functions over them.
pub struct Session {
    pub(crate) catalog: Catalog,
}

impl Session {
    /// A session whose `manifest` holds the rows of these sources.
    pub fn over_sources(sources: Sources) -> Result<Self> {
        Ok(Self { catalog: Catalog::over_sources(sources)? })
    }

    /// A session whose `clips` is these rows, which may be a version that is yet to be committed.
    pub fn over_clips(clips: Spool, functions: Functions) -> Result<Self> {
        Ok(Self { catalog: Catalog::over_clips(clips, functions)? })
    }

    /// A session whose `clips` is this version, with these tables beside it.
    pub(crate) fn over_dataset(
        snapshot: Snapshot,
        tables: &[(String, Input)],
        functions: Functions,
    ) -> Result<Self> {
        Self::with_tables(Catalog::over_dataset(snapshot, functions)?, tables)
    }

    pub(crate) fn with_tables(mut catalog: Catalog, tables: &[(String, Input)]) -> Result<Self> {
        for (name, source) in tables {
            catalog.add_table(name, source.clone(), &ReadOptions::default())?;
        }
        Ok(Self { catalog })
    }

    /// Runs a query. Waveforms and features come back as summaries; `to_list` gives their values.
    pub fn sql(&mut self, query: &str) -> Result<Rows> {
        self.sql_with(query, &[])
    }

    /// As [`Self::sql`], with a value for each `$name`, `$1` or `?`. The n-th `?` is named n.
    pub fn sql_with(&mut self, query: &str, parameters: &[(String, Value)]) -> Result<Rows> {
        with_large_stack(0, || {
            Rows::start(self.frame_with(query, parameters)?, Arc::clone(&self.catalog.context))
        })
    }

    /// A new session over the sources that this one has read, which are not read again.
    pub fn over_same_sources(&self) -> Result<Self> {
        Ok(Self { catalog: self.catalog.over_same_sources()? })
    }

    /// The number of rows in `clips` or `manifest`.
    pub fn rows(&self) -> usize {
        let stored = self.catalog.versions().map(|version| version.record().summary.rows as usize);
        self.catalog.manifest().map_or_else(|| stored.sum(), Spool::rows)
    }

    /// A hash of `manifest`, which tells whether sources that are read again give the same rows.
    pub fn manifest_digest(&self) -> Result<String> {
        let mut hasher = Xxh3Default::new();
        for part in self.catalog.manifest().into_iter().flat_map(Spool::parts) {
            // A column of a type without a row format, such as a map, is left out.
            for hash in part?.columns().iter().flat_map(hash_rows).flatten() {
                hasher.update(&hash.to_le_bytes());
            }
        }
        Ok(format!("{:032x}", hasher.digest128()))
    }

    /// Runs a query to its end. Waveforms and features stay tensors, for [`Self::load`].
    pub fn collect(&mut self, query: &str) -> Result<RecordBatch> {
        collect(self.frame(query)?)
    }

    /// Reads the values of a tensor that one of this session's queries returned.
    pub fn load(&self, tensor: &Tensor<'_>) -> Result<LoadedTensor> {
        LoadedTensor::read(tensor, self.catalog.context.packs())
    }

    /// Registers rows as a table, replacing any table of that name.
    pub fn set_table(&mut self, name: &str, rows: impl Into<Spool>) -> Result<()> {
        self.catalog.set_table(name, rows)
    }

    /// Plans a recipe.
    pub fn plan_recipe(&mut self, sql: &str, seed: u64) -> Result<RecipePlan> {
        let mut statement = calls::parse(sql)?;
        self.prepare(&mut statement)?;
        self.catalog.plans_recipe = true;
        let normal_sql = statement.to_string();
        let QuerySplit { stages, filters, base, program, .. } =
            with_large_stack(0, || self.split(statement, Use::Recipe, seed))?;
        Ok(RecipePlan { stages, filters, program: Arc::new(program), normal_sql, base })
    }

    /// The version behind `clips`, in a session over a dataset.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.catalog.dataset.as_ref()
    }

    /// The folder that each source's relative paths start from.
    pub fn bases(&self) -> &[PathBuf] {
        &self.catalog.bases
    }

    /// The tables that were added to the session by name.
    pub fn named_tables(&self) -> &[NamedTable] {
        &self.catalog.tables
    }

    /// Lines that say how the sources were read: each one's format, columns and unread files.
    pub fn detected(&self) -> &[String] {
        &self.catalog.detected
    }

    /// Takes the warnings from reading the tables.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.catalog.warnings)
    }

    /// The rows of `manifest` whose header was asked for so far and could not be read.
    pub fn unreadable_rows(&self) -> Result<Vec<Reject>> {
        self.catalog.unreadable_rows()
    }

    /// A warning about the unreadable headers seen so far, whose files have null durations.
    pub fn unreadable_warning(&self) -> Option<String> {
        rows::unreadable_warning(&self.catalog.context)
    }

    /// Frees the tables, and returns the other datasets that were read. `gc` keeps their files for
    /// as long as the snapshots are held.
    pub fn into_borrowed(self) -> Vec<Snapshot> {
        self.catalog.borrowed
    }

    /// `clips` or `manifest`.
    pub fn main_table(&self) -> &'static str {
        self.catalog.main_table()
    }

    /// The columns of `clips` or `manifest`. Those of a mix are the ones that match.
    pub fn main_schema(&self) -> Result<SchemaRef> {
        if let Some(mix) = &self.catalog.mix {
            return Ok(MixTable::new(&mix.datasets).matching());
        }
        Ok(block_on(self.catalog.engine.table_provider(self.main_table()).boxed())?.schema())
    }

    /// Expands a query's `COLUMNS` over the main table, and puts its calls in order.
    pub(crate) fn prepare(&self, statement: &mut Statement) -> Result<()> {
        let schema = self.main_schema()?;
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        with_large_stack(0, || {
            calls::expand_columns(statement, self.main_table(), &names)?;
            calls::prepare(statement, self.catalog.context.functions())?;
            calls::bound_aliases(statement, self.catalog.engine.state().scalar_functions());
            Ok(())
        })
    }

    /// Plans a query to run as one DataFusion query, without a query split.
    pub(crate) fn frame(&mut self, query: &str) -> Result<DataFrame> {
        self.frame_with(query, &[])
    }

    fn frame_with(&mut self, query: &str, parameters: &[(String, Value)]) -> Result<DataFrame> {
        with_large_stack(0, || {
            let mut statement = calls::parse(query)?;
            calls::bind(&mut statement, parameters)?;
            self.prepare(&mut statement)?;
            self.add_derived_tables(&statement)?;
            let seed = execute::seed_of(&self.catalog);
            let plan = planner::plan(&mut self.catalog, statement, seed)?;
            execute::frame_of(&self.catalog, plan, seed)
        })
    }

    /// Splits a prepared query into a base and a program.
    pub(crate) fn split(
        &mut self,
        mut statement: Statement,
        purpose: Use,
        seed: u64,
    ) -> Result<QuerySplit> {
        if !matches!(statement, Statement::Query(_)) {
            return refuse("a recipe or a feed is one SELECT");
        }
        let picked = calls::picked_columns(&mut statement)?;
        let plan = planner::plan(&mut self.catalog, statement, seed)?;
        for (table, column) in picked {
            picks::check(&mut self.catalog, &table, &column)?;
        }
        QuerySplit::of(plan, purpose, &self.catalog.engine.state(), &self.catalog.context, seed)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("table", &self.main_table()).finish_non_exhaustive()
    }
}

/// The tables `facts` and `levels`, which are queries over the main table.
impl Session {
    /// Reads these columns of `facts` for the rows in scope. No file is read for `content`, so
    /// here it does not show that two files are copies.
    pub fn facts(&mut self, scope: &Scope, columns: &[&str]) -> Result<Rows> {
        with_large_stack(0, || {
            let frame = self.facts_frame(scope, Files::ByName)?.select_columns(columns)?;
            Rows::start(frame, Arc::clone(&self.catalog.context))
        })
    }

    /// Registers `facts` and `levels` if the statement needs them and the names are free.
    fn add_derived_tables(&mut self, statement: &Statement) -> Result<()> {
        let mut names = planner::named_tables(&self.catalog, statement)?;
        names.extend(matches!(statement, Statement::ShowTables { .. }).then(|| "facts".into()));
        for name in names {
            self.catalog.add_on_demand(&name)?;
            let derived = match name.as_str() {
                _ if self.catalog.has_table(&name) => continue,
                "facts" => self.facts_frame(&Scope::default(), Files::ByBytes)?,
                "levels" if self.audio_column()?.is_some() => self.frame(Statistic::LEVELS.sql)?,
                "levels" => {
                    return refuse(
                        "`levels` needs audio, and the dataset stores no waveform; query its source instead",
                    );
                }
                _ => continue,
            };
            self.catalog.engine.register_table(name, derived.into_view())?;
        }
        Ok(())
    }

    fn facts_frame(&mut self, scope: &Scope, files: Files) -> Result<DataFrame> {
        let audio = self.audio_column()?;
        let frame =
            self.frame(&facts::query(self.main_table(), &*self.main_schema()?, audio, scope)?)?;
        facts::with_content(frame, files, &self.catalog.context)
    }

    /// The first column of waveforms, or else of references. A tensor column's type does not show
    /// whether it holds waveforms, so its first value is read.
    fn audio_column(&mut self) -> Result<Option<String>> {
        let (schema, table) = (self.main_schema()?, self.main_table());
        for field in schema.fields().iter().filter(|field| is_tensor(field)) {
            let name = quoted(field.name());
            let one = self
                .collect(&format!("SELECT {name} FROM {table} WHERE {name} IS NOT NULL LIMIT 1"))?;
            if tensors(one.column(0)).flatten().any(|tensor| tensor.format().is_waveform()) {
                return Ok(Some(name.to_string()));
            }
        }
        Ok(first(&schema, is_reference))
    }
}
