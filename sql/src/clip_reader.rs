//! Reads the rows of `clips` or `manifest` by position or by id.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, SchemaRef};
use wavefeed_files::locked;
use wavefeed_udfs::{Functions, TensorValue};

use crate::error::{Result, refuse};
use crate::{LoadedColumn, Session};

/// The rows of a dataset that are read together. Each read has a fixed cost of milliseconds.
const STORED_PAGE_ROWS: usize = 1024;

/// The same for a source, where each row may need its file's header for its duration.
const SOURCE_PAGE_ROWS: usize = 64;

/// Random access to a session's main table. The table is read a page at a time when its rows are
/// first asked for, and the pages are kept. Payloads are read at every call.
#[derive(Debug)]
pub struct ClipReader {
    session: Session,
    schema: SchemaRef,
    page_rows: usize,
    pages: Mutex<HashMap<usize, RecordBatch>>,
    positions: Mutex<Option<HashMap<String, usize>>>,
    /// A second session, for the queries that change a session.
    queries: Mutex<Session>,
}

impl ClipReader {
    /// A reader of the session's `clips` or `manifest`.
    pub fn new(session: Session) -> Result<Self> {
        let (page_rows, queries) = match session.snapshot().cloned() {
            Some(version) => {
                (STORED_PAGE_ROWS, Session::over_dataset(version, &[], Functions::default())?)
            }
            None => (SOURCE_PAGE_ROWS, session.over_same_sources()?),
        };
        Ok(Self {
            schema: session.main_schema()?,
            page_rows,
            pages: Mutex::default(),
            positions: Mutex::default(),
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
        let mut positions = locked(&self.positions);
        if positions.is_none() {
            let query = format!("SELECT id FROM {}", self.session.main_table());
            let ids = cast(locked(&self.queries).collect(&query)?.column(0), &DataType::Utf8View)?;
            let ids = ids.as_string_view().iter().enumerate().rev();
            *positions = Some(ids.filter_map(|(row, id)| Some((id?.to_owned(), row))).collect());
        }
        Ok(positions.as_ref().and_then(|positions| positions.get(id).copied()))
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

    fn row(&self, position: usize) -> Result<RecordBatch> {
        let rows = self.session.rows();
        if position >= rows {
            return refuse(format!("there is no row {position} among {rows} rows"));
        }
        let (first, within) = (position - position % self.page_rows, position % self.page_rows);
        if let Some(page) = locked(&self.pages).get(&first) {
            return Ok(page.slice(within, 1));
        }
        let count = self.page_rows.min(rows - first);
        let page = match self.session.snapshot() {
            Some(snapshot) => snapshot.read_rows(first..first + count)?,
            None => locked(&self.queries)
                .collect(&format!("SELECT * FROM manifest LIMIT {count} OFFSET {first}"))?,
        };
        Ok(locked(&self.pages).entry(first).or_insert(page).slice(within, 1))
    }
}
