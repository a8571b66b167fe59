//! The tables of a session, registered with DataFusion beside our functions.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::AsArray;
use datafusion::common::TableReference;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{col, when};
use datafusion::prelude::SessionContext;
use wavefeed_feed::MixQuery;
use wavefeed_manifest::{self as manifest, Input, ReadOptions};
use wavefeed_spool::Spool;
use wavefeed_store::{ReferencedFiles, Reject, Relocation, Snapshot, rejects_table};
use wavefeed_tensor::{AudioColumn, AudioRef};
use wavefeed_udfs::{Context, Functions};

use crate::NamedTable;
use crate::error::{Result, refuse};
use crate::message::suggestion;
use crate::mix_table::MixTable;
use crate::provider::Provider;
use crate::sources::load_if_dataset;
use crate::versions::versions_table;

/// What a recipe reads.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Manifests, folders, archives and datasets, which together form `manifest`.
    pub inputs: Vec<Input>,
    /// Other tables, by name.
    pub tables: Vec<(String, Input)>,
    /// Other tables that have been read already.
    pub kept: Vec<NamedTable>,
    /// How the inputs and tables are read.
    pub options: ReadOptions,
    /// The functions that queries can call.
    pub functions: Functions,
}

pub(crate) struct Catalog {
    pub(crate) engine: SessionContext,
    pub(crate) context: Arc<Context>,
    /// The version behind `clips`, in a session over a dataset.
    pub(crate) dataset: Option<Snapshot>,
    /// The versions behind `clips`, in a session over a mix.
    pub(crate) mix: Option<MixQuery>,
    manifest: Option<Spool>,
    /// Other datasets that the session reads, held so that `gc` keeps their files.
    pub(crate) borrowed: Vec<Snapshot>,
    pub(crate) tables: Vec<NamedTable>,
    pub(crate) bases: Vec<PathBuf>,
    pub(crate) warnings: Vec<String>,
    pub(crate) detected: Vec<String>,
    /// Whether the session has begun to plan a recipe, which must not call a user's function.
    pub(crate) plans_recipe: bool,
    /// Whether [`Self::set_table`] has added or replaced a table.
    pub(crate) has_set_tables: bool,
}

impl Catalog {
    /// A catalog whose `manifest` holds the rows of these sources.
    pub(crate) fn over_sources(sources: Sources) -> Result<Self> {
        let mut catalog = Self::new(None, sources.functions);
        let mut inputs = Vec::new();
        for input in sources.inputs {
            let (input, dataset) = load_if_dataset(input)?;
            dataset.into_iter().try_for_each(|version| catalog.borrow(version))?;
            inputs.push(input);
        }
        let manifest = manifest::read(inputs, &sources.options)?;
        (catalog.bases, catalog.warnings) = (manifest.bases, manifest.warnings);
        catalog.detected = manifest.detected;
        catalog.bases.iter().for_each(|base| catalog.context.add_base(base.clone()));
        catalog.manifest = Some(manifest.rows.clone());
        catalog.register("manifest", manifest.rows)?;
        sources.kept.into_iter().try_for_each(|table| catalog.add_named(table))?;
        for (name, input) in sources.tables {
            catalog.add_table(&name, input, &sources.options)?;
        }
        Ok(catalog)
    }

    /// A catalog whose `clips` is this version. `rejects`, `versions` and the tables that the
    /// version was built with are read when a query names them.
    pub(crate) fn over_dataset(snapshot: Snapshot, functions: Functions) -> Result<Self> {
        let catalog = Self::new(Some(snapshot.clone()), functions);
        snapshot.store().register_packs(catalog.context.packs())?;
        catalog.check_files(&snapshot, "clips", None);
        let schema = Arc::clone(snapshot.schema());
        catalog.engine.register_table("clips", Arc::new(Provider::Stored(snapshot, schema)))?;
        Ok(catalog)
    }

    pub(crate) fn over_mix(mix: MixQuery, functions: Functions) -> Result<Self> {
        let mut catalog = Self::new(None, functions);
        for (_, version) in &mix.datasets {
            catalog.borrow(version.clone())?;
            catalog.check_files(version, "clips", None);
        }
        let table = Provider::Mixed(MixTable::new(&mix.datasets));
        catalog.engine.register_table("clips", Arc::new(table))?;
        Ok(Self { mix: Some(mix), ..catalog })
    }

    /// The versions behind `clips`.
    pub(crate) fn versions(&self) -> impl Iterator<Item = &Snapshot> {
        let mixed = self.mix.iter().flat_map(|mix| &mix.datasets);
        self.dataset.iter().chain(mixed.map(|(_, version)| version))
    }

    pub(crate) fn over_clips(clips: Spool, functions: Functions) -> Result<Self> {
        let mut catalog = Self::new(None, functions);
        catalog.set_table("clips", clips).map(|()| catalog)
    }

    /// A catalog over the same sources and tables, which reads none of them again.
    pub(crate) fn over_same_sources(&self) -> Result<Self> {
        let Some(rows) = &self.manifest else {
            return refuse("the session is over a dataset, which gives further sessions itself");
        };
        let mut catalog = Self::new(None, self.context.functions().clone());
        self.borrowed.iter().try_for_each(|version| catalog.borrow(version.clone()))?;
        self.bases.iter().for_each(|base| catalog.context.add_base(base.clone()));
        (catalog.bases, catalog.manifest) = (self.bases.clone(), self.manifest.clone());
        catalog.register("manifest", rows.clone())?;
        for table in &self.tables {
            catalog.add_named(table.clone())?;
        }
        Ok(catalog)
    }

    /// The rows of `manifest`, in a session over sources.
    pub(crate) fn manifest(&self) -> Option<&Spool> {
        self.manifest.as_ref()
    }

    /// `clips` or `manifest`.
    pub(crate) fn main_table(&self) -> &'static str {
        if self.manifest.is_some() { "manifest" } else { "clips" }
    }

    pub(crate) fn add_table(
        &mut self,
        name: &str,
        input: Input,
        options: &ReadOptions,
    ) -> Result<()> {
        let (table, mut warnings) = NamedTable::read(name, input, options)?;
        self.warnings.append(&mut warnings);
        self.add_named(table)
    }

    fn add_named(&mut self, table: NamedTable) -> Result<()> {
        let name = &table.name;
        if self.has_table(name) {
            return refuse(format!("there is a table named {name} already; choose another name"));
        }
        table.dataset.iter().try_for_each(|version| self.borrow(version.clone()))?;
        table.base.iter().for_each(|base| self.context.add_base(base.clone()));
        self.register(name, table.rows.clone().into())?;
        self.tables.push(table);
        Ok(())
    }

    /// Registers `name` if it is `rejects`, `versions` or a table the version was built with.
    pub(crate) fn add_on_demand(&mut self, name: &str) -> Result<()> {
        let Some(snapshot) = self.dataset.clone().filter(|_| !self.has_table(name)) else {
            return Ok(());
        };
        let origin = &snapshot.record().origin;
        let rows =
            match (name, origin.tables.iter().find(|table| table.name.as_deref() == Some(name))) {
                ("rejects", _) => rejects_table(&snapshot.rejects()?)?,
                ("versions", _) => versions_table(&snapshot.store().versions()?)?,
                (_, Some(source)) => {
                    let (table, relocation) = NamedTable::recorded(&snapshot, source)?;
                    self.check_files(&snapshot, name, relocation);
                    return self.add_named(table);
                }
                (_, None) => return Ok(()),
            };
        self.engine.register_table(name, Arc::new(Provider::Spooled(rows.into())))?;
        Ok(())
    }

    pub(crate) fn require_table(&mut self, name: &str) -> Result<()> {
        self.add_on_demand(name)?;
        if self.has_table(name) {
            return Ok(());
        }
        let guess = suggestion(name, self.table_names()?.iter().map(String::as_str));
        match self.dataset {
            None if self.mix.is_some() => refuse(format!(
                "there is no table {name}; {guess}a mix has clips, and --table {name}=SOURCE adds another"
            )),
            None if self.manifest.is_none() => refuse(format!(
                "there is no table {name}; {guess}an added column can use only clips"
            )),
            Some(_) => refuse(format!(
                "there is no table {name}; {guess}a dataset has clips, rejects and versions, and --table {name}=SOURCE adds one"
            )),
            None => refuse(format!(
                "there is no table {name}; {guess}the sources form `manifest`, and --table {name}=SOURCE adds another"
            )),
        }
    }

    pub(crate) fn set_table(&mut self, name: &str, rows: impl Into<Spool>) -> Result<()> {
        self.has_set_tables = true;
        self.engine.deregister_table(name)?;
        self.engine.register_table(name, Arc::new(Provider::Spooled(rows.into())))?;
        Ok(())
    }

    /// The names of all tables, including those that are read on demand.
    pub(crate) fn table_names(&self) -> Result<BTreeSet<String>> {
        let registered = self.engine.state().schema_for_ref(self.main_table())?.table_names();
        let mut names = BTreeSet::from_iter(registered);
        if let Some(snapshot) = &self.dataset {
            names.extend(["rejects", "versions"].map(String::from));
            names.extend(snapshot.record().origin.tables.iter().flat_map(|t| t.name.clone()));
        }
        Ok(names)
    }

    /// The rows of `manifest` whose header was needed and could not be read.
    pub(crate) fn unreadable_rows(&self) -> Result<Vec<Reject>> {
        let (reasons, mut rejects) = (self.context.unreadable(), Vec::new());
        for rows in self.manifest.iter().filter(|_| !reasons.is_empty()).flat_map(Spool::parts) {
            let (rows, mut name) = (rows?, String::new());
            let audio_columns: Vec<_> =
                rows.columns().iter().filter_map(|column| AudioColumn::new(column)).collect();
            let ids = rows.column_by_name("id").and_then(|ids| ids.as_string_opt::<i32>());
            let reject = |(row, id): (usize, Option<&str>)| {
                let mut references = audio_columns.iter().filter_map(|column| column.get(row));
                let (audio, reason) = references.find_map(|audio| {
                    audio.files().find_map(|file| {
                        name.clear();
                        write!(name, "{file}").ok()?;
                        reasons.get(&name).map(|reason| (file, reason.clone()))
                    })
                })?;
                Some(Reject { id: id?.to_owned(), path: Some(audio.path.into_owned()), reason })
            };
            rejects.extend(ids.into_iter().flatten().enumerate().filter_map(reject));
        }
        Ok(rejects)
    }

    fn new(dataset: Option<Snapshot>, functions: Functions) -> Self {
        let context = Context::new(functions);
        let engine = crate::engine::new(&context);
        Self {
            engine,
            context,
            dataset,
            mix: None,
            manifest: None,
            borrowed: Vec::new(),
            tables: Vec::new(),
            bases: Vec::new(),
            warnings: Vec::new(),
            detected: Vec::new(),
            plans_recipe: false,
            has_set_tables: false,
        }
    }

    fn borrow(&mut self, version: Snapshot) -> Result<()> {
        version.store().register_packs(self.context.packs())?;
        self.borrowed.push(version);
        Ok(())
    }

    /// Makes reading a file of this table fail if the file has changed since the version was built.
    fn check_files(&self, version: &Snapshot, table: &str, relocation: Option<Relocation>) {
        let files = ReferencedFiles::new(version.clone(), table, relocation);
        self.context.add_file_check(Arc::new(files));
    }

    pub(crate) fn has_table(&self, name: &str) -> bool {
        self.engine.table_exist(TableReference::bare(name)).unwrap_or(false)
    }

    /// Registers rows as a table. A null `duration` is read from the file's header on demand.
    pub(crate) fn register(&self, name: &str, rows: Spool) -> Result<()> {
        let column = |name| rows.schema().column_with_name(name);
        let lacks_durations = column("audio")
            .is_some_and(|(_, it)| AudioRef::is_type(it.data_type()))
            && column("duration").is_some_and(|(index, _)| rows.null_count(index) > 0);
        let mut table: Arc<dyn datafusion::catalog::TableProvider> =
            Arc::new(Provider::Spooled(rows));
        if lacks_durations {
            let from_header = self.engine.udf("seconds")?.call(vec![col("audio")]);
            let duration =
                when(col("duration").is_null(), from_header).otherwise(col("duration"))?;
            table = self.engine.read_table(table)?.with_column("duration", duration)?.into_view();
        }
        self.engine.register_table(TableReference::bare(name), table)?;
        Ok(())
    }
}
