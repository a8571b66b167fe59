//! One version of a dataset, held open for reading.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat, concat_batches};
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use wavefeed_files::{self as files, Lock};
use wavefeed_tensor::TENSOR;

use crate::error::{At, Result, StoreError};
use crate::runtime::{block_on, spawned};
use crate::table::LanceTable;
use crate::{
    Attachment, Contents, KEY, Record, Reject, StageCells, Store, VersionId, attachments, columns,
    formula_hash, locks, manifests, rejects,
};

/// A query runs on one thread, so other threads prefetch this many batches and build their tensors.
const PREFETCH_BATCHES: usize = 4;

/// A version of a dataset. While any clone of it lives, `gc` leaves that version alone.
#[derive(Clone, Debug)]
pub struct Snapshot {
    store: Store,
    pub(crate) table: LanceTable,
    record: Arc<Record>,
    schema: SchemaRef,
    _lease: Option<Arc<Lock>>,
}

impl Snapshot {
    /// Returns `None` if `gc` has dropped the version since its table was opened.
    pub(crate) fn new(store: &Store, table: LanceTable) -> Result<Option<Self>> {
        let lease = locks::for_reading(store, table.version())?;
        if files::kind(&manifests::path(&store.root, table.version())).at(&store.root)?.is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            store: store.clone(),
            record: Arc::new(Record::of(&table, &store.root)?),
            schema: Arc::new(columns::visible_schema(&table.schema())),
            table,
            _lease: lease.map(Arc::new),
        }))
    }

    /// The dataset that this version belongs to.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The version number.
    pub fn version(&self) -> u64 {
        self.table.version()
    }

    /// The version's permanent id.
    pub fn id(&self) -> VersionId {
        VersionId { number: self.version(), digest: self.record.digest.clone() }
    }

    /// Whether this is `version`, or a repack of it with the same rows.
    pub fn has_rows_of(&self, version: &VersionId) -> bool {
        self.id() == *version || self.record.replaces.contains(version)
    }

    /// When it was committed.
    pub fn time(&self) -> chrono::DateTime<chrono::Utc> {
        self.table.time()
    }

    /// How the version was built, and its size.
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
        let stored = wanted.fields().iter().map(columns::source_of).collect();
        let snapshot = self.clone();
        let convert = move |batch: Result<RecordBatch>| {
            let (snapshot, wanted) = (snapshot.clone(), Arc::clone(&wanted));
            spawned(async move { snapshot.visible(&batch?, &wanted) })
        };
        self.table.scan(stored).map(convert).buffered(PREFETCH_BATCHES).boxed()
    }

    /// Reads all rows of the columns at these indices.
    pub fn read(&self, indices: impl IntoIterator<Item = usize>) -> Result<RecordBatch> {
        let wanted = Arc::new(self.schema.project(&Vec::from_iter(indices))?);
        let batches: Vec<_> = block_on(self.scan(Arc::clone(&wanted)).try_collect())?;
        Ok(concat_batches(&wanted, &batches)?)
    }

    /// Reads every column of a range of rows, which must all exist.
    pub fn read_rows(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let stored = self.schema.fields().iter().map(columns::source_of).collect();
        let batches = self.table.scan_rows(stored, Some(rows.clone()));
        let batches = batches.map(|batch| self.visible(&batch?, &self.schema));
        let read = concat_batches(&self.schema, &block_on(batches.try_collect::<Vec<_>>())?)?;
        match read.num_rows() == rows.len() {
            true => Ok(read),
            false => Err(self.table.unreadable("its table lacks rows".into())),
        }
    }

    /// Reads every column, after verifying the checksums of the table's files.
    pub fn read_all(&self) -> Result<RecordBatch> {
        self.table.check_files()?;
        self.read(0..self.schema.fields().len())
    }

    /// Reads only the tensor columns.
    pub fn read_tensors(&self) -> Result<RecordBatch> {
        self.read(
            (0..self.schema.fields().len())
                .filter(|&column| *self.schema.field(column).data_type() == TENSOR),
        )
    }

    /// Reads the version's rows, keys, rejects and attachments.
    pub fn contents(&self) -> Result<Contents> {
        let keys = self
            .record
            .origin
            .formulas
            .keys()
            .map(|column| Ok((column.clone(), self.keys(column)?)));
        let attachments = (self.record.attachments.iter())
            .map(|(key, file)| Ok((key.clone(), self.read_attachment(file)?)));
        Ok(Contents {
            rows: self.read_all()?,
            keys: keys.collect::<Result<_>>()?,
            rejects: self.rejects()?,
            attachments: attachments.collect::<Result<_>>()?,
        })
    }

    /// Checks that everything except the payloads can be read.
    pub(crate) fn check(&self) -> Result<()> {
        self.table.check_files()?;
        let keys = self.record.origin.formulas.keys().map(|column| columns::key_column(column));
        let stored = self.schema.fields().iter().map(columns::source_of).chain(keys).collect();
        block_on(self.table.scan(stored).try_for_each(async |_| Ok(())))?;
        self.record
            .attachments
            .values()
            .try_for_each(|file| self.read_attachment(file).map(drop))?;
        self.rejects().map(drop)
    }

    /// Every file that the version needs, except its Lance manifest and its packs.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let own = |folder| move |name| self.store.own_path(folder).join(name);
        (self.table.files())
            .chain(self.record.rejects.iter().map(own(rejects::FOLDER)))
            .chain(self.record.attachments.values().map(own(attachments::FOLDER)))
    }

    /// The keys and the values of each column and stage whose formula's hash is `wanted`.
    pub fn cells(&self, wanted: impl Fn(u128) -> bool) -> Result<Vec<(ArrayRef, ArrayRef)>> {
        self.table.check_files()?;
        let read = |(column, _): (&String, _)| {
            Ok((self.keys(column)?, self.read([self.schema.index_of(column)?])?.remove_column(0)))
        };
        let formulas = self.record.origin.formulas.iter();
        let columns = formulas.filter(|(_, formula)| wanted(formula_hash(formula))).map(read);
        let stages = self.stage_cells(&wanted)?.into_iter().map(|it| Ok((it.keys, it.values)));
        columns.chain(stages).collect()
    }

    /// The hash of the formula of each call in the version's stages.
    pub fn stage_formulas(&self) -> impl Iterator<Item = u128> {
        self.record.attachments.keys().filter_map(|key| Some(StageCells::named_by(key)?.0))
    }

    /// The cells of each stage whose formula's hash is `wanted`.
    pub(crate) fn stage_cells(&self, wanted: impl Fn(u128) -> bool) -> Result<Vec<StageCells>> {
        let mut cells = Vec::new();
        for (key, file) in &self.record.attachments {
            if StageCells::named_by(key).is_some_and(|(formula, _)| wanted(formula)) {
                cells.extend(StageCells::from_attachment(key, &self.read_attachment(file)?));
            }
        }
        Ok(cells)
    }

    /// The rows that its build left out.
    pub fn rejects(&self) -> Result<Vec<Reject>> {
        let read = |name: &String| self.read_file(rejects::FOLDER, name, rejects::decode);
        self.record.rejects.as_ref().map_or(Ok(Vec::new()), read)
    }

    /// Reads an attachment, if the version has it.
    pub fn attachment(&self, which: Attachment<'_>) -> Result<Option<RecordBatch>> {
        let file = self.record.attachments.get(&which.to_string());
        file.map(|file| self.read_attachment(file)).transpose()
    }

    fn read_attachment(&self, name: &str) -> Result<RecordBatch> {
        self.read_file(attachments::FOLDER, name, |bytes| attachments::decode(name, bytes))
    }

    fn read_file<T>(
        &self,
        folder: &str,
        name: &str,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let path = self.store.own_path(folder).join(name);
        let decoded = match files::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            bytes => decode(&bytes.at(&path)?),
        };
        decoded.ok_or_else(|| {
            self.table.unreadable(format!("{} is missing or damaged", path.display()))
        })
    }

    /// The keys of a column that was computed from payloads.
    pub fn keys(&self, column: &str) -> Result<ArrayRef> {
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
            column.ok_or_else(|| {
                self.table.unreadable(format!("the column {name} is not as wavefeed writes it"))
            })
        });
        Ok(RecordBatch::try_new(Arc::clone(wanted), columns.collect::<Result<_>>()?)?)
    }
}
