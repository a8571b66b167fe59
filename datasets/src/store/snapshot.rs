//! One version of a dataset, held open for reading.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat, concat_batches};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use wavefeed_files::{self as files, Lock};
use wavefeed_udfs::{TENSOR, Tensor};

use super::error::{At, Result, StoreError};
use super::table::Table;
use super::{KEY, Record, Reject, Store, columns, locks, rejects};
use crate::block_on;

/// A version of a dataset. While any clone of it lives, `gc` leaves that version alone.
#[derive(Clone, Debug)]
pub struct Snapshot {
    store: Store,
    pub(super) table: Table,
    record: Arc<Record>,
    schema: SchemaRef,
    _lease: Option<Arc<Lock>>,
}

/// Everything that a version holds, but for the payloads that it points to.
#[derive(Clone, Debug)]
pub struct Contents {
    /// The table `clips`, in [`storable`](super::storable) types, with a text `id`.
    pub rows: RecordBatch,
    /// The keys of each column that was computed from payloads.
    pub keys: Vec<(String, ArrayRef)>,
    /// The table `rejects`.
    pub rejects: Vec<Reject>,
}

impl Contents {
    /// Each row's id.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        ids(&self.rows)
    }
}

pub(super) fn ids(rows: &RecordBatch) -> impl Iterator<Item = &str> {
    let ids = rows.column_by_name("id").and_then(|ids| ids.as_string_opt::<i32>());
    ids.into_iter().flatten().map(Option::unwrap_or_default)
}

impl Snapshot {
    pub(super) fn new(store: &Store, table: Table) -> Result<Self> {
        let lease = locks::for_reading(store, &table)?;
        if files::kind(&table.manifest_path()).at(&store.root)?.is_none() {
            return Err(StoreError::NoSuchVersion {
                path: store.root.clone(),
                name: table.version().to_string(),
            });
        }
        Ok(Self {
            store: store.clone(),
            record: Arc::new(Record::of(&table, &store.root)?),
            schema: Arc::new(columns::visible_schema(&table.schema())),
            table,
            _lease: lease.map(Arc::new),
        })
    }

    /// The dataset that it is a version of.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Its number.
    pub fn version(&self) -> u64 {
        self.table.version()
    }

    /// What made it and what it holds.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The columns of `clips`.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Streams the columns that `wanted` has, a projection of [`Self::schema`]. Tensors come as
    /// references: no payload is read.
    pub fn scan(&self, wanted: SchemaRef) -> BoxStream<'static, Result<RecordBatch>> {
        if wanted.fields().is_empty() {
            let count =
                RecordBatchOptions::new().with_row_count(Some(self.record.summary.rows as usize));
            let batch = RecordBatch::try_new_with_options(wanted, Vec::new(), &count);
            return stream::iter([batch.map_err(StoreError::from)]).boxed();
        }
        let tensors = wanted.fields().iter().filter(|field| *field.data_type() == TENSOR);
        let formats = tensors.map(|field| columns::format_column(field.name()));
        let stored =
            wanted.fields().iter().map(|field| field.name().clone()).chain(formats).collect();
        let snapshot = self.clone();
        self.table.scan(stored).map(move |batch| snapshot.visible(&batch?, &wanted)).boxed()
    }

    /// The columns at these positions, whole.
    pub fn read(&self, positions: impl IntoIterator<Item = usize>) -> Result<RecordBatch> {
        let wanted = Arc::new(self.schema.project(&Vec::from_iter(positions))?);
        let batches: Vec<_> = block_on(self.scan(Arc::clone(&wanted)).try_collect())?;
        Ok(concat_batches(&wanted, &batches)?)
    }

    /// Every column.
    pub fn read_all(&self) -> Result<RecordBatch> {
        self.read(0..self.schema.fields().len())
    }

    /// The tensor columns alone.
    pub fn read_tensors(&self) -> Result<RecordBatch> {
        self.read(
            (0..self.schema.fields().len())
                .filter(|&column| *self.schema.field(column).data_type() == TENSOR),
        )
    }

    /// Its rows, keys and rejects.
    pub fn contents(&self) -> Result<Contents> {
        let keys = self
            .record
            .origin
            .formulas
            .keys()
            .map(|column| Ok((column.clone(), self.keys(column)?)));
        Ok(Contents {
            rows: self.read_all()?,
            keys: keys.collect::<Result<_>>()?,
            rejects: self.rejects()?,
        })
    }

    /// The keys and the values of each column that was computed from payloads.
    pub fn cells(&self) -> Result<Vec<(ArrayRef, ArrayRef)>> {
        let read = |column: &String| {
            Ok((self.keys(column)?, self.read([self.schema.index_of(column)?])?.remove_column(0)))
        };
        self.record.origin.formulas.keys().map(read).collect()
    }

    /// The rows that its build left out.
    pub fn rejects(&self) -> Result<Vec<Reject>> {
        let read = |name| rejects::read(&self.store.own_path(rejects::FOLDER).join(name));
        self.record.rejects.as_ref().map_or(Ok(Vec::new()), read)
    }

    fn keys(&self, column: &str) -> Result<ArrayRef> {
        let batches: Vec<_> =
            block_on(self.table.scan(vec![columns::key_column(column)]).try_collect())?;
        let empty = arrow::array::new_empty_array(&KEY);
        let parts = batches.iter().flat_map(RecordBatch::columns).chain([&empty]);
        Ok(concat(&parts.map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    fn visible(&self, stored: &RecordBatch, wanted: &SchemaRef) -> Result<RecordBatch> {
        let columns = wanted.fields().iter().map(|field| {
            let name = field.name();
            let column = match *field.data_type() == TENSOR {
                true => columns::to_tensors(stored, name),
                false => stored
                    .column_by_name(name)
                    .and_then(|column| cast(column, field.data_type()).ok()),
            };
            let what = || format!("the column {name} is not as wavefeed writes it");
            column
                .ok_or_else(|| StoreError::Damaged { path: self.store.root.clone(), what: what() })
        });
        Ok(RecordBatch::try_new(Arc::clone(wanted), columns.collect::<Result<_>>()?)?)
    }
}

/// The tensors of a column, with none for a null. A column of another type has no tensors.
pub fn tensors(column: &ArrayRef) -> impl Iterator<Item = Option<Tensor<'_>>> {
    column.as_binary_view_opt().into_iter().flatten().map(|bytes| Tensor::parse(bytes?).ok())
}

/// The seconds of sound in each row: of its first tensor, or else its `duration`.
pub fn row_seconds(rows: &RecordBatch) -> Vec<f64> {
    if let Some(column) = rows.columns().iter().find(|column| *column.data_type() == TENSOR) {
        return tensors(column)
            .map(|tensor| tensor.map_or(0.0, |tensor| tensor.format().seconds()))
            .collect();
    }
    let durations =
        rows.column_by_name("duration").and_then(|column| cast(column, &DataType::Float64).ok());
    let known = |seconds: Option<f64>| seconds.filter(|seconds| seconds.is_finite()).unwrap_or(0.0);
    durations.map_or(vec![0.0; rows.num_rows()], |durations| {
        durations.as_primitive::<Float64Type>().iter().map(known).collect()
    })
}
