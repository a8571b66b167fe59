//! A set of tables with our functions, and the planning of queries over them.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::Int64Type;
use datafusion::common::TableReference;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{LogicalPlan, col, when};
use datafusion::prelude::{DataFrame, SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement as EngineStatement;
use datafusion::sql::sqlparser::ast::Statement;
use futures::FutureExt;
use wavefeed_datasets::block_on;
use wavefeed_datasets::manifest::{self, Input, Manifest, ReadOptions};
use wavefeed_datasets::store::{Reject, Snapshot, rejects_table};
use wavefeed_udfs::{AudioColumn, AudioRef, Context, Program, TENSOR};

use crate::Rows;
use crate::calls;
use crate::error::{Result, refuse};
use crate::split::{self, Split, Use};
use crate::tables::{Sources, Table, load_if_dataset, recorded_input, versions_table};

/// How many rows are tried for the depth of a `to_list` before the error of the last one stands.
const PROBED_ROWS: usize = 20;

/// Tables, and our functions over them.
pub struct Session {
    engine: SessionContext,
    context: Arc<Context>,
    /// The version behind `clips`, in a session over a dataset.
    dataset: Option<Snapshot>,
    manifest: Option<RecordBatch>,
    /// Other datasets that are read, which stay safe from `gc` meanwhile.
    borrowed: Vec<Snapshot>,
    bases: Vec<PathBuf>,
    warnings: Vec<String>,
}

/// A recipe whose base has run.
#[derive(Debug)]
pub struct RecipePlan {
    /// What makes the recipe's columns.
    pub program: Program,
    /// Its inputs for every row.
    pub inputs: RecordBatch,
    /// The rows of `manifest` whose header was needed and could not be read.
    pub unreadable: Vec<Reject>,
    /// The recipe without its spacing, comments and order of arguments.
    pub normal_sql: String,
}

/// A query whose base has run.
pub(crate) struct Selected {
    pub(crate) program: Program,
    pub(crate) inputs: RecordBatch,
    /// The base's columns after the inputs.
    pub(crate) extras: Vec<arrow::array::ArrayRef>,
    pub(crate) row_keys: Option<usize>,
}

impl Session {
    /// A session whose `manifest` holds the rows of these sources.
    pub fn over_sources(sources: Sources) -> Result<Self> {
        let mut session = Self::new(None);
        let inputs =
            sources.inputs.into_iter().map(|input| session.borrow(input)).collect::<Result<_>>()?;
        let manifest = manifest::read(inputs, &sources.options)?;
        session.manifest = Some(manifest.rows.clone());
        session.bases.clone_from(&manifest.bases);
        session.add_manifest("manifest", manifest)?;
        for (name, input) in sources.tables {
            session.add_table(&name, input, &sources.options)?;
        }
        Ok(session)
    }

    /// A session whose `clips` is this version. `rejects`, `versions` and the tables that the
    /// version was built with are read when a query names them.
    pub(crate) fn over_dataset(snapshot: Snapshot) -> Result<Self> {
        let session = Self::new(Some(snapshot.clone()));
        session.context.packs().add_folder(&snapshot.store().packs_folder());
        let schema = Arc::clone(snapshot.schema());
        session.engine.register_table("clips", Arc::new(Table::Stored(snapshot, schema)))?;
        Ok(session)
    }

    /// Runs a query. Waveforms and features come back as summaries; `to_list` gives their values.
    pub fn sql(&mut self, query: &str) -> Result<Rows> {
        let mut statement = calls::parse(query)?;
        self.prepare(&mut statement)?;
        let frame = self.frame(statement)?;
        Rows::start(frame, Arc::clone(&self.context))
    }

    /// Plans a recipe and runs the part of it that reads no payload.
    pub fn plan_recipe(&mut self, sql: &str, seed: u64) -> Result<RecipePlan> {
        let mut statement = calls::parse(sql)?;
        self.prepare(&mut statement)?;
        let normal_sql = statement.to_string();
        let Selected { program, inputs, .. } = self.select(statement, Use::Recipe, seed)?;
        Ok(RecipePlan { program, inputs, unreadable: self.unreadable_rows(), normal_sql })
    }

    /// The folder that each source's relative paths start from.
    pub fn bases(&self) -> &[PathBuf] {
        &self.bases
    }

    /// Takes what reading the tables gave cause to say.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    pub(crate) fn engine(&self) -> &SessionContext {
        &self.engine
    }

    /// `clips` or `manifest`.
    pub(crate) fn main_table(&self) -> &'static str {
        if self.dataset.is_some() { "clips" } else { "manifest" }
    }

    pub(crate) fn into_borrowed(self) -> Vec<Snapshot> {
        self.borrowed
    }

    pub(crate) fn add_table(
        &mut self,
        name: &str,
        input: Input,
        options: &ReadOptions,
    ) -> Result<()> {
        let name = name.to_lowercase();
        if self.has_table(&name) {
            return refuse(format!("there is a table named {name} already; choose another name"));
        }
        let input = self.borrow(input)?;
        self.add_manifest(&name, manifest::read_table(input, options)?)
    }

    /// Expands a query's `COLUMNS` over the main table, and puts its calls in order.
    pub(crate) fn prepare(&self, statement: &mut Statement) -> Result<()> {
        let schema = block_on(self.engine.table_provider(self.main_table()).boxed())?.schema();
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        calls::expand_columns(statement, self.main_table(), &names)?;
        calls::prepare(statement)
    }

    /// Cuts a prepared query in two and runs its base.
    pub(crate) fn select(
        &mut self,
        statement: Statement,
        purpose: Use,
        seed: u64,
    ) -> Result<Selected> {
        if !matches!(statement, Statement::Query(_)) {
            return refuse("a recipe or a feed is one SELECT");
        }
        let plan = self.plan(statement)?;
        let state = self.engine.state();
        let Split { base, program, row_keys } =
            Split::of(plan, purpose, &state, &self.context, seed)?;
        let (_, mut columns, rows) = collect(DataFrame::new(state, base))?.into_parts();
        let extras = columns.split_off(program.inputs().fields().len());
        // The optimiser may settle on another layout of text than the plan announced.
        let columns = columns
            .iter()
            .zip(program.inputs().fields())
            .map(|(column, field)| cast(column, field.data_type()));
        let count = RecordBatchOptions::new().with_row_count(Some(rows));
        let inputs = RecordBatch::try_new_with_options(
            Arc::clone(program.inputs()),
            columns.collect::<Result<_, _>>()?,
            &count,
        )?;
        Ok(Selected { program, inputs, extras, row_keys })
    }

    /// A prepared query, ready to run whole.
    pub(crate) fn frame(&mut self, statement: Statement) -> Result<DataFrame> {
        let plan = self.plan(statement)?;
        self.frame_of(plan)
    }

    fn new(dataset: Option<Snapshot>) -> Self {
        // One partition keeps rows in order, which makes a build repeatable. Functions use the cores.
        let config = SessionConfig::new().with_target_partitions(1).with_information_schema(true);
        let (engine, context) = (SessionContext::new_with_config(config), Context::new());
        context.udfs().for_each(|udf| engine.register_udf(udf));
        Self {
            engine,
            context,
            dataset,
            manifest: None,
            borrowed: Vec::new(),
            bases: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn borrow(&mut self, input: Input) -> Result<Input> {
        let (input, snapshot) = load_if_dataset(input)?;
        if let Some(snapshot) = snapshot {
            self.context.packs().add_folder(&snapshot.store().packs_folder());
            self.borrowed.push(snapshot);
        }
        Ok(input)
    }

    fn has_table(&self, name: &str) -> bool {
        self.engine.table_exist(TableReference::bare(name)).unwrap_or(false)
    }

    /// Registers rows, with any `duration` that they lack to be read from a header on demand.
    fn add_manifest(&mut self, name: &str, manifest: Manifest) -> Result<()> {
        let Manifest { rows, bases, mut warnings } = manifest;
        self.warnings.append(&mut warnings);
        bases.into_iter().for_each(|base| self.context.add_base(base));
        let has_audio =
            rows.column_by_name("audio").is_some_and(|audio| AudioRef::is_type(audio.data_type()));
        let lacks_durations = has_audio
            && rows.column_by_name("duration").is_some_and(|known| known.null_count() > 0);
        let mut table: Arc<dyn datafusion::catalog::TableProvider> =
            Arc::new(Table::InMemory(rows));
        if lacks_durations {
            let from_header = self.engine.udf("seconds")?.call(vec![col("audio")]);
            let duration =
                when(col("duration").is_null(), from_header).otherwise(col("duration"))?;
            table = self.engine.read_table(table)?.with_column("duration", duration)?.into_view();
        }
        self.engine.register_table(TableReference::bare(name), table)?;
        Ok(())
    }

    /// Registers one of a dataset's other tables, if it has one of that name.
    fn add_on_demand(&mut self, name: &str) -> Result<()> {
        let Some(snapshot) = self.dataset.clone().filter(|_| !self.has_table(name)) else {
            return Ok(());
        };
        let origin = &snapshot.record().origin;
        let rows =
            match (name, origin.tables.iter().find(|table| table.name.as_deref() == Some(name))) {
                ("rejects", _) => rejects_table(&snapshot.rejects()?)?,
                ("versions", _) => versions_table(&snapshot.store().versions()?)?,
                (_, Some(table)) => {
                    return self.add_table(
                        name,
                        recorded_input(table, None, snapshot.store().path())?,
                        &origin.options,
                    );
                }
                (_, None) => return Ok(()),
            };
        self.engine.register_table(name, Arc::new(Table::InMemory(rows)))?;
        Ok(())
    }

    fn require_table(&mut self, name: &str) -> Result<()> {
        self.add_on_demand(name)?;
        match (self.has_table(name), self.dataset.is_some()) {
            (true, _) => Ok(()),
            (false, true) => refuse(format!(
                "there is no table {name}; a dataset has clips, rejects and versions, and --table {name}=SOURCE adds one"
            )),
            (false, false) => refuse(format!(
                "there is no table {name}; the sources form `manifest`, and --table {name}=SOURCE adds another"
            )),
        }
    }

    /// Plans a prepared statement, after looking up what its plan depends on.
    fn plan(&mut self, mut statement: Statement) -> Result<LogicalPlan> {
        if matches!(statement, Statement::ShowTables { .. }) {
            ["rejects", "versions"].into_iter().try_for_each(|name| self.add_on_demand(name))?;
        }
        let state = self.engine.state();
        for table in state.resolve_table_references(&wrap(statement.clone()))? {
            if table.schema().is_none() && !state.table_functions().contains_key(table.table()) {
                self.require_table(table.table())?;
            }
        }
        for (table, column) in calls::picked_columns(&mut statement)? {
            self.load_choices(&table, &column)?;
        }
        while calls::next_axes_probe(&statement, 0).is_some() {
            let axes = self.probe_axes(&statement)?;
            calls::set_next_axes(&mut statement, axes);
        }
        self.plan_as_it_is(statement)
    }

    fn plan_as_it_is(&self, statement: Statement) -> Result<LogicalPlan> {
        let plan = block_on(self.engine.state().statement_to_plan(wrap(statement)).boxed())?;
        let read_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        read_only.verify_plan(&plan).or_else(|_| {
            refuse("a query can only read; to keep its result, redirect the output")
        })?;
        Ok(plan)
    }

    fn frame_of(&self, plan: LogicalPlan) -> Result<DataFrame> {
        let mut state: SessionState = self.engine.state();
        let plan = split::whole(
            plan,
            &state,
            self.dataset.as_ref().map_or(0, |snapshot| snapshot.record().origin.seed),
        )?;
        if split::plan_reads_payloads(&plan) {
            // DataFusion counts rows, not bytes, and a row may be a whole song.
            state.config_mut().options_mut().execution.batch_size =
                2 * std::thread::available_parallelism().map_or(1, usize::from);
        }
        Ok(DataFrame::new(state, plan))
    }

    fn probe_axes(&self, statement: &Statement) -> Result<i64> {
        let mut outcome = Ok(1);
        for probe in (0..PROBED_ROWS).filter_map(|row| calls::next_axes_probe(statement, row)) {
            match collect(self.frame_of(self.plan_as_it_is(probe)?)?) {
                Ok(found) => match found.column(0).as_primitive::<Int64Type>().iter().next() {
                    Some(Some(axes)) => return Ok(axes),
                    Some(None) => {}
                    None => break,
                },
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    fn load_choices(&mut self, table: &str, column: &str) -> Result<()> {
        let name = table.to_lowercase();
        self.require_table(&name)?;
        let rows = block_on(self.engine.table(TableReference::bare(name)).boxed())?;
        let values = datafusion::logical_expr::ident(column);
        let sound = match rows.schema().field_with_unqualified_name(column)?.data_type() {
            stored if *stored == TENSOR => values.clone(),
            _ => self.engine.udf("__audio_file")?.call(vec![values.clone()]),
        };
        // In the order of their ids, so that reordering the table changes no draw.
        let order = rows.schema().has_column_with_unqualified_name("id").then(|| col("id"));
        let rows = rows.filter(values.is_not_null())?;
        let rows = if let Some(id) = order { rows.sort_by(vec![id])? } else { rows };
        let sounds = collect(rows.select([sound.alias("sound")])?)?;
        self.context.set_choices(table, column, Arc::clone(sounds.column(0)));
        Ok(())
    }

    fn unreadable_rows(&self) -> Vec<Reject> {
        let reasons = self.context.unreadable();
        let Some(rows) = self.manifest.as_ref().filter(|_| !reasons.is_empty()) else {
            return Vec::new();
        };
        let sounds: Vec<_> =
            rows.columns().iter().filter_map(|column| AudioColumn::new(column)).collect();
        let ids = rows.column_by_name("id").and_then(|ids| ids.as_string_opt::<i32>());
        let reject = |(row, id): (usize, Option<&str>)| {
            let mut references = sounds.iter().filter_map(|column| column.get(row));
            let (audio, reason) = references
                .find_map(|audio| reasons.get(&audio.to_string()).map(|reason| (audio, reason)))?;
            Some(Reject {
                id: id?.to_owned(),
                path: Some(audio.path.into_owned()),
                reason: reason.clone(),
            })
        };
        ids.into_iter().flatten().enumerate().filter_map(reject).collect()
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("table", &self.main_table()).finish_non_exhaustive()
    }
}

fn wrap(statement: Statement) -> EngineStatement {
    EngineStatement::Statement(Box::new(statement))
}

/// Runs a plan to the end.
pub(crate) fn collect(frame: DataFrame) -> Result<RecordBatch> {
    let announced = Arc::clone(frame.schema().inner());
    let batches = block_on(frame.collect().boxed())?;
    Ok(concat_batches(&batches.first().map_or(announced, RecordBatch::schema), &batches)?)
}
