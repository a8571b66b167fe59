//! One version of a dataset, held open for reading.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use wavefeed_files::{self as files, Lock};
use wavefeed_spool::Spool;
use wavefeed_tensor::TENSOR;

use crate::columns::{LOCATION, is_hidden, key_column};
use crate::error::{At, Result, StoreError};
use crate::parts::{FORMAT_1_LOCATIONS, names};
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
    /// `schema`, and then the hidden keys and locations.
    pub(crate) whole_schema: SchemaRef,
    _lease: Option<Arc<Lock>>,
}

impl Snapshot {
    /// Returns `None` if `gc` has dropped the version since its table was opened.
    pub(crate) fn new(store: &Store, mut table: LanceTable) -> Result<Option<Self>> {
        table.intact_files = store.intact_files.clone();
        let lease = locks::for_reading(store, table.version())?;
        if files::kind(&manifests::path(&store.root, table.version())).at(&store.root)?.is_none() {
            return Ok(None);
        }
        let record = Record::of(&table, &store.root)?;
        let mut fields = columns::whole_schema(&table.schema()).fields.to_vec();
        if record.attachments.contains_key(FORMAT_1_LOCATIONS) {
            fields.push(Field::new(LOCATION, KEY, true).into());
        }
        let visible = fields.iter().filter(|field| !is_hidden(field.name())).cloned();
        Ok(Some(Self {
            store: store.clone(),
            record: Arc::new(record),
            schema: Arc::new(Schema::new(Vec::from_iter(visible))),
            whole_schema: Arc::new(Schema::new(fields)),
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
        self.scan_rows(wanted, None)
    }

    /// As [`Self::scan`] for at least one column, and for a range of rows if one is given.
    pub(crate) fn scan_rows(
        &self,
        wanted: SchemaRef,
        rows: Option<Range<usize>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let stored = wanted.fields().iter().map(columns::source_of).collect();
        self.scan_stored(stored, wanted, rows)
    }

    /// As [`Self::scan`], but several times as fast for the tensors in the columns that are
    /// `outlined`. Those have only a shape, a time base and an encoding, and cannot be read.
    pub fn scan_outlines(
        &self,
        wanted: SchemaRef,
        outlined: impl Fn(&str) -> bool,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        if wanted.fields().is_empty() {
            return self.scan(wanted);
        }
        let sources = |field: &FieldRef| match *field.data_type() == TENSOR {
            true if outlined(field.name()) => columns::outline_sources(field.name()).to_vec(),
            _ => vec![columns::source_of(field)],
        };
        self.scan_stored(wanted.fields().iter().flat_map(sources).collect(), wanted, None)
    }

    /// Reads at least one column of the rows at these positions, which takes milliseconds for each.
    pub fn take(&self, wanted: &SchemaRef, rows: &[u64]) -> Result<RecordBatch> {
        let stored = Vec::from_iter(wanted.fields().iter().map(columns::source_of));
        self.visible(&self.table.take(&stored, rows)?, wanted)
    }

    fn scan_stored(
        &self,
        stored: Vec<String>,
        wanted: SchemaRef,
        rows: Option<Range<usize>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let snapshot = self.clone();
        let convert = move |batch: Result<RecordBatch>| {
            let (snapshot, wanted) = (snapshot.clone(), Arc::clone(&wanted));
            spawned(async move { snapshot.visible(&batch?, &wanted) })
        };
        self.table.scan(stored, rows).map(convert).buffered(PREFETCH_BATCHES).boxed()
    }

    /// Reads every column of a range of rows, which must all exist.
    pub fn read_rows(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let batches = self.scan_rows(Arc::clone(&self.schema), Some(rows.clone()));
        let read = concat_batches(&self.schema, &block_on(batches.try_collect::<Vec<_>>())?)?;
        match read.num_rows() == rows.len() {
            true => Ok(read),
            false => Err(self.table.unreadable("its table lacks rows".into())),
        }
    }

    /// Copies the table `clips` into a spool, after verifying the checksums of its files.
    pub fn clips(&self) -> Result<Spool> {
        self.table.check_files()?;
        self.spool(&names(&self.schema))
    }

    /// Reads the version's rows, keys, rejects and attachments.
    pub fn contents(&self) -> Result<Contents> {
        self.table.check_files()?;
        let attachments = self.record.attachments.iter().filter(|it| it.0 != FORMAT_1_LOCATIONS);
        let attachments =
            attachments.map(|(key, file)| Ok((key.clone(), self.read_attachment(file)?)));
        Ok(Contents {
            rows: self.spool(&names(&self.whole_schema))?,
            rejects: self.rejects()?,
            attachments: attachments.collect::<Result<_>>()?,
        })
    }

    /// Verifies the checksums of its table's files.
    pub fn check_table(&self) -> Result<()> {
        self.table.check_files()
    }

    /// Checks that everything except the payloads can be read.
    pub(crate) fn check(&self) -> Result<()> {
        self.table.check_files()?;
        if !self.table.has_checksums() {
            self.parts(&names(&self.whole_schema)).try_for_each(|part| part.map(drop))?;
        }
        let mut attachments = self.record.attachments.values();
        attachments.try_for_each(|file| self.read_attachment(file).map(drop))?;
        self.rejects().map(drop)
    }

    /// Every file that the version needs, except its Lance manifest and its packs.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let own = |folder| move |name| self.store.own_path(folder).join(name);
        (self.table.files())
            .chain(self.record.rejects.iter().map(own(rejects::FOLDER)))
            .chain(self.record.attachments.values().map(own(attachments::FOLDER)))
    }

    /// Visits the keys and the values of each column and stage whose formula's hash is `wanted`, a
    /// part at a time.
    pub fn visit_cells(
        &self,
        wanted: impl Fn(u128) -> bool,
        mut visit: impl FnMut(&ArrayRef, &ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let formulas = self.record.origin.formulas.iter();
        let columns = Vec::from_iter(formulas.filter(|(_, it)| wanted(formula_hash(it))));
        if !columns.is_empty() {
            self.table.check_files()?;
        }
        for (column, _) in columns {
            for part in self.parts(&[&key_column(column), column]) {
                match part?.columns() {
                    [keys, values] => visit(keys, values)?,
                    _ => {
                        return Err(self.table.unreadable(format!("it lacks the column {column}")));
                    }
                }
            }
        }
        self.stage_cells(wanted).try_for_each(|it| it.and_then(|it| visit(&it.keys, &it.values)))
    }

    /// The hash of the formula of each call in the version's stages.
    pub fn stage_formulas(&self) -> impl Iterator<Item = u128> {
        self.record.attachments.keys().filter_map(|key| Some(StageCells::named_by(key)?.0))
    }

    /// The cells of each stage whose formula's hash is `wanted`.
    pub(crate) fn stage_cells(
        &self,
        wanted: impl Fn(u128) -> bool,
    ) -> impl Iterator<Item = Result<StageCells>> {
        self.record.attachments.iter().filter_map(move |(key, file)| {
            StageCells::named_by(key).filter(|(formula, _)| wanted(*formula))?;
            self.read_attachment(file).map(|it| StageCells::from_attachment(key, &it)).transpose()
        })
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

    pub(crate) fn read_attachment(&self, name: &str) -> Result<RecordBatch> {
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

    fn visible(&self, stored: &RecordBatch, wanted: &SchemaRef) -> Result<RecordBatch> {
        let columns = wanted.fields().iter().map(|field| {
            let name = field.name();
            let column = match *field.data_type() == TENSOR {
                true => {
                    columns::to_tensors(stored, name).or_else(|| columns::to_outlines(stored, name))
                }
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
