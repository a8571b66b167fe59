//! The table `clips` of a mix: the rows of each dataset in turn, and a column with its name.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use wavefeed_store::Snapshot;
use wavefeed_tensor::{AudioRef, TENSOR};

use crate::engine::batches::{Batches, in_batches_of};

/// The column of names. It hides a dataset's own column of that name.
pub(crate) const DATASET: &str = "dataset";

/// It has every column of any dataset, so that a query which reads one that does not match gets an
/// error that says why. Other queries are not troubled by such columns.
#[derive(Clone)]
pub(crate) struct MixTable {
    datasets: Arc<[(String, Snapshot)]>,
    pub(crate) schema: SchemaRef,
}

impl MixTable {
    pub(crate) fn new(datasets: &[(String, Snapshot)]) -> Self {
        let mut table = Self { datasets: datasets.into(), schema: Arc::new(Schema::empty()) };
        let all = datasets.iter().flat_map(|(_, version)| version.schema().fields());
        let own = all.unique_by(|field| field.name()).filter(|field| field.name() != DATASET);
        let own = own.map(|field| {
            let data_type = table.common_type(field.name()).unwrap_or(field.data_type().clone());
            Field::new(field.name(), data_type, true)
        });
        let fields = [Field::new(DATASET, DataType::Utf8, false)].into_iter().chain(own);
        table.schema = Arc::new(Schema::new(fields.collect_vec()));
        table
    }

    /// The columns that all datasets have alike.
    pub(crate) fn matching(&self) -> SchemaRef {
        let fields = self.schema.fields().iter().filter(|it| self.mismatch(it.name()).is_none());
        Arc::new(Schema::new(fields.cloned().collect_vec()))
    }

    /// The table of some columns, which must all match.
    pub(crate) fn project(&self, columns: &[usize]) -> Result<Self> {
        let schema = Arc::new(self.schema.project(columns)?);
        let problems = schema.fields().iter().filter_map(|it| self.mismatch(it.name())).join("; ");
        match problems.is_empty() {
            true => Ok(Self { schema, ..self.clone() }),
            false => Err(DataFusionError::Plan(format!(
                "the mix's datasets do not match: {problems}. Select only columns that match, or \
                 give a dataset the column that it lacks with `wavefeed build DATASET --add`"
            ))),
        }
    }

    pub(crate) fn scan(&self, batch_size: usize) -> Batches {
        let schema = Arc::clone(&self.schema);
        let scan = move |(name, version): (String, Snapshot)| {
            let names = schema.fields().iter().map(|field| field.name());
            let own = names.filter(|name| *name != DATASET);
            let own = own.filter_map(|name| version.schema().field_with_name(name).ok().cloned());
            let rows = version.scan(Arc::new(Schema::new(own.collect_vec())));
            let rows = rows.map_err(|error| DataFusionError::External(error.into()));
            let schema = Arc::clone(&schema);
            in_batches_of(batch_size, rows).map(move |rows| named(&rows?, &name, &schema))
        };
        in_batches_of(batch_size, stream::iter(self.datasets.to_vec()).flat_map(scan))
    }

    fn types<'a>(
        &'a self,
        column: &'a str,
    ) -> impl Iterator<Item = (&'a str, Option<&'a DataType>)> {
        self.datasets.iter().map(move |(name, version)| {
            (name.as_str(), version.schema().field_with_name(column).ok().map(Field::data_type))
        })
    }

    /// Numbers match numbers, since one manifest may happen to have only whole ones.
    fn common_type(&self, column: &str) -> Option<DataType> {
        let types: Vec<_> = self.types(column).map(|(_, it)| it).collect::<Option<_>>()?;
        match types.iter().filter(|it| !it.is_null()).all_equal_value() {
            Ok(&same) => Some(same.clone()),
            Err(None) => Some(DataType::Null),
            _ if types.iter().all(|it| it.is_integer()) => Some(DataType::Int64),
            _ => types.iter().all(|it| it.is_numeric()).then_some(DataType::Float64),
        }
    }

    fn mismatch(&self, column: &str) -> Option<String> {
        if column == DATASET || self.common_type(column).is_some() {
            return None;
        }
        let kind = |data_type: Option<&DataType>| match data_type {
            None => "missing".to_owned(),
            Some(tensor) if *tensor == TENSOR => "a waveform or features".to_owned(),
            Some(audio) if AudioRef::is_type(audio) => "a reference".to_owned(),
            Some(text) if text.is_string() => "text".to_owned(),
            Some(other) => other.to_string(),
        };
        let mut each = self.types(column).map(|(name, it)| format!("{} in {name}", kind(it)));
        Some(format!("`{column}` is {}", each.join(" and ")))
    }
}

/// One dataset's rows with the columns of the mix.
fn named(rows: &RecordBatch, name: &str, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let column = |field: &Arc<Field>| match rows.column_by_name(field.name()) {
        Some(values) => cast_with_options(values, field.data_type(), &strict),
        None => {
            Ok(Arc::new(StringArray::from_iter_values(repeat_n(name, rows.num_rows()))) as ArrayRef)
        }
    };
    let columns = schema.fields().iter().map(column).try_collect()?;
    let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &count)?)
}
