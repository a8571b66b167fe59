//! One version of a dataset, to query and to feed from.

use std::path::Path;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::sql::sqlparser::ast::{Distinct, SelectItem, SetExpr, Statement};
use wavefeed_feed::{Feed, FeedOptions, FeedQuery, RowWiseBase};
use wavefeed_manifest::Input;
use wavefeed_store::{Progress, Snapshot, Store, VersionId};
use wavefeed_tensor::holds_leaves;
use wavefeed_udfs::{Function, Functions, Value};

use crate::calls::{self, quoted};
use crate::error::{Result, SqlError, refuse};
use crate::feed_plan::{inputs_and_id, unnamed};
use crate::row_wise::RowWise;
use crate::split::{QuerySplit, Use};
use crate::stack::with_large_stack;
use crate::{Rows, Session, facts, feed_tables};

/// One version of a dataset. Later builds do not change what it reads, and `gc` keeps its files.
#[derive(Clone, Debug)]
pub struct Dataset {
    snapshot: Snapshot,
    tables: Vec<(String, Input)>,
    functions: Functions,
}

impl Dataset {
    /// Opens the version with this number or tag, or the newest.
    pub fn open(path: impl AsRef<Path>, at: Option<&str>) -> Result<Self> {
        let snapshot = Store::open(path.as_ref())?.at(at)?;
        Ok(Self { snapshot, tables: Vec::new(), functions: Functions::default() })
    }

    /// Opens the version that had this [`Self::id`], or its repack. Fails if the number has since
    /// been given to other rows, as in a dataset that was deleted and built again.
    pub fn reopen(path: impl AsRef<Path>, id: &VersionId) -> Result<Self> {
        let dataset = Self::open(path, Some(&id.number.to_string()))?;
        match dataset.snapshot.has_rows_of(id) {
            true => Ok(dataset),
            false => Err(SqlError::Replaced { dataset: dataset.path().into(), version: id.number }),
        }
    }

    /// Whether a path is to be opened as a dataset, and not read as a source.
    pub fn is_at(path: &Path) -> Result<bool> {
        Ok(Store::exists(path)? || path.extension().is_some_and(|extension| extension == "lance"))
    }

    /// Adds a table for queries and feeds to join or `pick` from. The tables that the version was
    /// built with are available without this.
    pub fn with_table(mut self, name: impl Into<String>, source: Input) -> Self {
        self.tables.push((name.into(), source));
        self
    }

    /// Adds a function for queries and feeds to call. Reading a stored column needs no function.
    pub fn with_function(self, function: impl Function) -> Result<Self> {
        Ok(Self { functions: self.functions.with(function)?, ..self })
    }

    /// Replaces the functions that queries and feeds can call.
    pub fn with_functions(self, functions: Functions) -> Self {
        Self { functions, ..self }
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The dataset's folder.
    pub fn path(&self) -> &Path {
        self.snapshot.store().path()
    }

    /// The version's number.
    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    /// The version's permanent id.
    pub fn id(&self) -> VersionId {
        self.snapshot.id()
    }

    /// Names this version, which keeps it from `gc`. Waits while another process changes the dataset.
    pub fn tag(&self, name: &str, progress: &Progress) -> Result<()> {
        let _writer = progress.lock(self.snapshot.store())?;
        Ok(self.snapshot.tag(name)?)
    }

    /// Removes a tag, whichever version it names.
    pub fn untag(&self, name: &str, progress: &Progress) -> Result<()> {
        Ok(wavefeed_store::untag(self.path(), name, progress)?)
    }

    /// Rows in `clips`.
    pub fn rows(&self) -> u64 {
        self.snapshot.record().summary.rows
    }

    /// The columns of `clips`. Waveforms and features have the type `BinaryView`.
    pub fn schema(&self) -> SchemaRef {
        self.snapshot.schema().clone()
    }

    /// A session for several queries over `clips`, `rejects`, `versions` and the added tables.
    pub fn session(&self) -> Result<Session> {
        Session::over_dataset(self.snapshot.clone(), &self.tables, self.functions.clone())
    }

    /// Runs a query.
    pub fn sql(&self, query: &str) -> Result<Rows> {
        self.session()?.sql(query)
    }

    /// Compiles a query into a feed. Its `WHERE` runs now, and its columns for every batch.
    pub fn feed(&self, query: &str, options: &FeedOptions) -> Result<Feed> {
        self.session()?.feed(query, &[], options)
    }
}

impl Session {
    /// As [`Dataset::feed`], with parameters as in [`Self::sql_with`]. It feeds from sources too.
    pub fn feed(
        mut self,
        query: &str,
        parameters: &[(String, Value)],
        options: &FeedOptions,
    ) -> Result<Feed> {
        let mut statement = calls::parse(query)?;
        with_large_stack(0, || calls::bind(&mut statement, parameters))?;
        let as_written = statement.to_string();
        let mut mix = self.catalog.mix.clone();
        let (mut given, mut split) = self.split_feed(statement.clone(), options)?;
        if let Some(mix) = mix.as_mut().filter(|mix| !mix.shares.are_natural()) {
            let mut inputs = split.program.inputs().fields().iter();
            if mix.shares.need_seconds() && !inputs.any(|it| holds_leaves(it.data_type())) {
                mix.seconds = facts::seconds(&*self.main_schema()?);
            }
            (given, split) = self.split_for_shares(statement, &mix.base_options(options)?)?;
        }

        with_large_stack(0, || {
            let QuerySplit { base, program, row_keys, ids, .. } = split;
            let inputs = Arc::clone(program.inputs());
            let types = inputs.fields().iter().map(|field| Some(field.data_type().clone()));
            let option_types =
                given.iter().map(|name| (*name != "group_by").then_some(DataType::Float64));
            let columns = (types.enumerate().chain(ids.map(|id| (id, None))))
                .chain((inputs.fields().len()..).zip(option_types));
            let row_wise = (self.rows() >= RowWiseBase::least_rows())
                .then(|| RowWise::of(&base)?.into_feed_base(columns, program.context()));
            let query = FeedQuery {
                row_wise: row_wise.flatten().map(Arc::new),
                snapshot: self.snapshot().cloned(),
                mix,
                text: as_written,
                row_keys,
                has_ids: ids.is_some(),
                tables: feed_tables::hash(&self.catalog, base.plan(), &program),
                program,
                borrowed: self.into_borrowed(),
            };
            let rows = base.into_batches().map(|rows| {
                let rows = rows?;
                let mut columns = inputs_and_id(&rows, &inputs, ids)?;
                for (name, values) in given.iter().zip(&rows.columns()[inputs.fields().len()..]) {
                    columns.push(option_values(name, values)?);
                }
                unnamed(columns, rows.num_rows())
            });
            Feed::new(query, rows, options)
        })
    }

    /// As [`Self::split_feed`], for a query that is valid without the columns that shares add.
    fn split_for_shares(
        &mut self,
        statement: Statement,
        options: &FeedOptions,
    ) -> Result<(Vec<&'static str>, QuerySplit)> {
        let select = match &statement {
            Statement::Query(query) => query.body.as_select(),
            _ => None,
        };
        if select.is_none_or(|select| select.distinct == Some(Distinct::Distinct)) {
            return refuse(
                "a mix's shares need a plain SELECT; put a union or DISTINCT in a subquery",
            );
        }
        let seconds = options.weight.as_ref().map(|sql| format!(" and {sql}")).unwrap_or_default();
        self.split_feed(statement, options).or_else(|error| {
            refuse(format!("a mix's shares need `dataset`{seconds} from the query's FROM: {error}"))
        })
    }

    /// Splits a feed's query. Also returns the options whose columns its base gives.
    fn split_feed(
        &mut self,
        mut statement: Statement,
        options: &FeedOptions,
    ) -> Result<(Vec<&'static str>, QuerySplit)> {
        let FeedOptions { length, weight, group_by, seed, .. } = options.clone();
        let mut given = Vec::new();
        for (name, sql) in [("length", length), ("weight", weight), ("group_by", group_by)] {
            let Some(sql) = sql else { continue };
            add_column(&mut statement, name, &sql)?;
            given.push(name);
        }
        self.prepare(&mut statement)?;
        let purpose = Use::Feed { options: given.len() };
        Ok((given, with_large_stack(0, || self.split(statement, purpose, seed))?))
    }
}

/// An option's column in the type that a feed takes.
fn option_values(option: &str, values: &ArrayRef) -> Result<ArrayRef> {
    if option == "group_by" {
        return Ok(Arc::clone(values));
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(values, &DataType::Float64, &strict)
        .or_else(|error| refuse(format!("{option} must give a number for each row: {error}")))
}

/// Adds a feed option's expression as a column of the query, so that it sees the same `FROM`.
fn add_column(statement: &mut Statement, option: &str, sql: &str) -> Result<()> {
    let column = SelectItem::ExprWithAlias {
        expr: calls::parse_expr(sql, option)?,
        alias: quoted(&format!("feed option {option}")),
    };
    if let Statement::Query(query) = statement
        && let SetExpr::Select(select) = query.body.as_mut()
    {
        select.projection.push(column);
        return Ok(());
    }
    refuse(format!("{option} needs a plain SELECT; put the union in a subquery"))
}
