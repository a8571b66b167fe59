//! The first rows of a dataset or a source as a table that a notebook shows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use serde::Serialize;
use wavefeed_sql::Session;
use wavefeed_tensor::{AudioRef, tensors};

use crate::EVERY_COLUMN;
use crate::audio::ClipAudio;
use crate::error::Result;
use crate::page;
use crate::preview::Preview;

/// A notebook saves what it shows, so these limits keep the table within a few megabytes.
const ROWS: usize = 5;
const PREVIEWED_COLUMNS: usize = 2;
const OTHER_COLUMNS: usize = 20;

#[derive(Serialize)]
struct Head<'a> {
    title: &'a str,
    row_count: usize,
    column_count: usize,
    hidden_columns: usize,
    names: Vec<&'a str>,
    rows: Vec<Vec<Cell>>,
}

#[derive(Default, Serialize)]
struct Cell {
    text: Option<String>,
    preview: Option<Preview>,
}

/// An HTML table of the first rows of the session's `clips` or `manifest`, with their audio. It
/// loads nothing and has no script.
pub fn head(session: &mut Session, title: &str) -> Result<String> {
    let table = session.main_table();
    let first = session.collect(&format!("SELECT {EVERY_COLUMN} FROM {table} LIMIT {ROWS}"))?;
    let names = first.schema_ref().fields().iter().map(|field| field.name().as_str());
    let (mut previewed, mut others): (Vec<_>, Vec<_>) =
        names.zip(first.columns().to_vec()).partition(|(_, column)| Preview::shows(column));
    previewed.sort_by_key(|(_, column)| !is_audible(column));
    let needs_source = !previewed.iter().any(|(_, column)| is_audible(column));
    others.extend(previewed.split_off(previewed.len().min(PREVIEWED_COLUMNS)));
    others.sort_by_key(|(name, _)| *name != "id");
    others.truncate(OTHER_COLUMNS);
    let (id, others) = others.split_at(others.len().min(1));
    let mut names = Vec::from_iter(id.iter().chain(&previewed).chain(others).map(|it| it.0));
    let hidden_columns = first.num_columns() - names.len();

    let mut rows = Vec::new();
    for row in 0..first.num_rows() {
        let mut cells = id.iter().map(|(_, ids)| text(ids, row)).collect::<Result<Vec<_>>>()?;
        for (_, column) in &previewed {
            cells.push(preview(session, &column.slice(row, 1))?);
        }
        for (_, column) in others {
            cells.push(text(column, row)?);
        }
        rows.push(cells);
    }
    if let Some(ids) = first.column_by_name("id").filter(|_| needs_source) {
        let from_source = previews_from_source(session, ids)?;
        if from_source.iter().any(|cell| cell.preview.is_some()) {
            names.insert(1, "its source");
            rows.iter_mut().zip(from_source).for_each(|(cells, cell)| cells.insert(1, cell));
        }
    }
    let (row_count, column_count) = (session.rows(), first.num_columns());
    Ok(page::render_head(&Head { title, row_count, column_count, hidden_columns, names, rows })?)
}

fn is_audible(column: &ArrayRef) -> bool {
    AudioRef::is_type(column.data_type())
        || tensors(column).flatten().any(|tensor| tensor.format().is_waveform())
}

fn text(column: &ArrayRef, row: usize) -> Result<Cell> {
    let value = column.slice(row, 1);
    let text = match tensors(&value).flatten().next() {
        _ if value.logical_null_count() > 0 => None,
        Some(tensor) => Some(tensor.format().to_string()),
        None => Some(array_value_to_string(&value, 0)?),
    };
    Ok(Cell { text, preview: None })
}

fn preview(session: &mut Session, value: &ArrayRef) -> Result<Cell> {
    Ok(Cell { text: None, preview: Preview::of(session, "", value)? })
}

/// The audio of these rows of a dataset that stores none, where its sources still have it.
fn previews_from_source(session: &mut Session, ids: &ArrayRef) -> Result<Vec<Cell>> {
    let sounds: ArrayRef = Arc::new(NullArray::new(ids.len()));
    let rows =
        RecordBatch::try_from_iter([("id", cast(ids, &DataType::Utf8View)?), ("sound", sounds)])?;
    let found = ClipAudio::find(session, &rows).of(&rows)?;
    let of_row = |id| match crate::tables::ids(&found).position(|other| other == id) {
        Some(row) if Preview::shows(&found["sound"]) => {
            preview(session, &found["sound"].slice(row, 1))
        }
        _ => Ok(Cell::default()),
    };
    crate::tables::ids(&rows).map(of_row).collect()
}
