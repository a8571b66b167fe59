//! Reads the rows of `clips` or `manifest` by position or by id.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::{DataType, SchemaRef};
use quick_cache::sync::Cache;
use wavefeed_files::locked;
use wavefeed_spool::compact;
use wavefeed_udfs::{Functions, TensorValue};

use crate::error::{Result, refuse};
use crate::id_index::IdIndex;
use crate::{LoadedColumn, Session};

/// The rows of a dataset that are read together. Each read has a fixed cost of milliseconds.
const STORED_PAGE_ROWS: usize = 1024;

/// The same for a source, where each row may need its file's header for its duration.
const SOURCE_PAGE_ROWS: usize = 64;

const KEPT_ROWS: usize = 1 << 21;

/// Random access to a session's main table. The table is read a page at a time when its rows are
/// first asked for, and the recent pages are kept. Payloads are read at every call.
#[derive(Debug)]
pub struct ClipReader {
    session: Session,
    schema: SchemaRef,
    page_rows: usize,
    pages: Cache<usize, RecordBatch>,
    ids: Mutex<Option<IdIndex>>,
    /// A second session, for the queries that change a session.
    queries: Mutex<Session>,
}

impl ClipReader {
    /// A reader of the session's `clips` or `manifest`.
    pub fn new(session: Session) -> Result<Self> {
        if session.catalog.mix.is_some() {
            return refuse(
                "a mix has no rows by position or id; query it, or open one of its datasets",
            );
        }
        let (page_rows, queries) = match session.snapshot().cloned() {
            Some(version) => {
                (STORED_PAGE_ROWS, Session::over_dataset(version, &[], Functions::default())?)
            }
            None => (SOURCE_PAGE_ROWS, session.over_same_sources()?),
        };
        Ok(Self {
            schema: session.main_schema()?,
            page_rows,
            pages: Cache::new(KEPT_ROWS / page_rows),
            ids: Mutex::default(),
            queries: Mutex::new(queries),
            session,
        })
    }

    /// The rows at these positions, column by column, with the values of their tensors.
    pub fn take(&self, positions: &[usize]) -> Result<Vec<(String, LoadedColumn)>> {
        let rows: Vec<_> = positions.iter().map(|&at| self.row(at)).collect::<Result<_>>()?;
        let schema = rows.first().map_or(&self.schema, RecordBatch::schema_ref);
        self.session.load_columns(&concat_batches(schema, &rows)?)
    }

    /// The position of the first row with this id. The first call reads every id.
    pub fn position(&self, id: &str) -> Result<Option<usize>> {
        for position in self.candidates(id)? {
            let found = cast(&self.row(position)?["id"], &DataType::Utf8View)?;
            if found.as_string_view().value(0) == id {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// Decodes the audio that a row refers to in this column. `None` if the reference is null.
    pub fn decode(&self, position: usize, column: &str) -> Result<Option<TensorValue>> {
        let row = self.row(position)?;
        let reference: ArrayRef = Arc::clone(row.column(row.schema_ref().index_of(column)?));
        let mut session = locked(&self.queries);
        session.set_table("to_decode", RecordBatch::try_from_iter([("x", reference)])?)?;
        let decoded = session.collect("SELECT decode_audio(x) FROM to_decode")?;
        Ok(match session.load_columns(&decoded)?.pop() {
            Some((_, LoadedColumn::Tensors(mut waves))) => waves.pop().flatten(),
            _ => None,
        })
    }

    fn candidates(&self, id: &str) -> Result<Vec<usize>> {
        let mut index = locked(&self.ids);
        if index.is_none() {
            let query = format!("SELECT id FROM {}", self.session.main_table());
            let ids = locked(&self.queries).sql(&query)?.map(|ids| Ok(ids?.remove_column(0)));
            *index = Some(IdIndex::new(self.session.rows(), ids)?);
        }
        Ok(index.iter().flat_map(|index| index.candidates(id)).collect())
    }

    /// Reads only the parts of `manifest` that hold these rows.
    fn source_page(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let mut session = locked(&self.queries);
        let manifest = session.catalog.manifest();
        let slices = manifest.map_or(Ok(Vec::new()), |manifest| manifest.slices(rows.clone()))?;
        let page =
            concat_batches(slices.first().map_or(&self.schema, |it| it.schema_ref()), &slices)?;
        // A slice would keep its whole part in memory.
        let page = take_record_batch(&page, &UInt32Array::from_iter_values(0..rows.len() as u32))?;
        let page =
            RecordBatch::try_new(page.schema(), page.columns().iter().map(compact).collect())?;
        session.catalog.engine.deregister_table("source_page")?;
        session.catalog.register("source_page", page.into())?;
        session.collect("SELECT * FROM source_page")
    }

    fn row(&self, position: usize) -> Result<RecordBatch> {
        let rows = self.session.rows();
        if position >= rows {
            return refuse(format!("there is no row {position} among {rows} rows"));
        }
        let (first, within) = (position - position % self.page_rows, position % self.page_rows);
        if let Some(page) = self.pages.get(&first) {
            return Ok(page.slice(within, 1));
        }
        let count = self.page_rows.min(rows - first);
        let page = match self.session.snapshot() {
            Some(snapshot) => snapshot.read_rows(first..first + count)?,
            None => self.source_page(first..first + count)?,
        };
        self.pages.insert(first, page.clone());
        Ok(page.slice(within, 1))
    }
}
