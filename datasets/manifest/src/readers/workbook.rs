//! Excel and OpenDocument workbooks. Each sheet is read as the CSV file that it would be saved as.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::panic::catch_unwind;
use std::path::Path;

use calamine::{Data, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets};
use itertools::Itertools;

use super::read_delimited;
use crate::ReadContext;
use crate::columns::Role;
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::parted::Texts;
use crate::splits::split_in_name;
use crate::syntax::header::{Header, column_name};
use crate::syntax::text::{Head, MAX_DOCUMENT, TextFile};
use crate::table::{Layout, Table};

pub(super) const SUFFIXES: &[&str] = &["xlsx", "xlsm", "xlsb", "xls", "ods"];

/// A cell's row, column and text.
type Cell = (u32, u32, String);

/// Reads every visible sheet that has a path column, or else the first sheet that has cells.
pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Vec<Table>> {
    let bytes = wavefeed_files::read(path).map_err(ManifestError::io(path))?;
    // The parser panics on some damaged files.
    let sheets = catch_unwind(|| sheets(&bytes)).unwrap_or_else(|_| Err("it is damaged".into()));
    let sheets = sheets.map_err(|cause| {
        ManifestError::in_file(
            path,
            format_args!("the workbook cannot be read ({cause}); save it again without a password"),
        )
    })?;
    let given = context.columns.iter().find(|given| given.role == Role::Path);
    let has_paths = |header: Header| {
        given.map_or(header.names_paths(), |given| header.has(&column_name(&given.column)))
    };
    let (mut chosen, mut others) = (Vec::new(), Vec::new());
    for (name, csv) in sheets {
        // A sheet's name has no slash, so the sheet's folder is the workbook's.
        let shown = format!("{}, sheet {}", path.display(), name.replace('/', "_"));
        let sheet = TextFile::in_memory(shown.into(), csv.into_bytes());
        match Header::find(&Head::of(&sheet)?, &[',']).is_some_and(has_paths) {
            true => chosen.push((name, sheet)),
            false => others.push((name, sheet)),
        }
    }
    if chosen.is_empty() {
        if others.is_empty() {
            return Err(ManifestError::in_file(path, "the workbook is empty"));
        }
        chosen.push(others.remove(0));
    }
    if !others.is_empty() {
        let names = others.iter().map(|(name, _)| quoted(name)).join(", ");
        context.warn(path.display(), format_args!("sheets without paths are left out: {names}"));
    }
    let has_several = chosen.len() > 1;
    let read = |(name, sheet): (String, TextFile)| {
        let mut table = read_delimited(&sheet, &[','], context)?;
        if has_several && !table.has("sheet") {
            table.set("sheet", Texts::repeated(&table.parts, &name));
        }
        // A lone sheet that is named for training leaves the splits to its paths' folders.
        if has_several || split_in_name(&name).is_some_and(|split| !split.starts_with("train")) {
            table.layout = Layout::Shard(name);
        }
        Ok(table)
    };
    chosen.into_iter().map(read).collect()
}

/// The name and the CSV text of each visible sheet that has cells.
fn sheets(bytes: &[u8]) -> Result<Vec<(String, String)>, Problem> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes))
        .map_err(|cause| cause.to_string())?;
    let mut sheets = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
            let cells = cells(&mut workbook, &sheet.name).map_err(|cause| cause.to_string())?;
            if !cells.is_empty() {
                let merged = merged_ranges(&mut workbook, &sheet.name)?;
                sheets.push((sheet.name, to_csv(fill_merged(cells, &merged)?)?));
            }
        }
    }
    Ok(sheets)
}

/// The cells that are not empty. Fails once their text is past the limit.
fn cells(workbook: &mut Sheets<Cursor<&[u8]>>, sheet: &str) -> Result<Vec<Cell>, calamine::Error> {
    let (mut cells, mut bytes) = (Vec::new(), 0);
    let mut add = |(row, column): (u32, u32), value: &Data| {
        let text = text_of(value);
        if !text.is_empty() {
            bytes += (text.len() + size_of::<Cell>()) as u64;
            cells.push((row, column, text));
        }
        if bytes > MAX_DOCUMENT { Err(calamine::Error::Msg(TOO_LARGE)) } else { Ok(()) }
    };
    if let Sheets::Xlsx(workbook) = workbook {
        // A range has a value for every position, so one stray cell far away would fill the memory.
        let mut reader = workbook.worksheet_cells_reader(sheet)?;
        while let Some(cell) = reader.next_cell()? {
            add(cell.get_position(), &cell.get_value().clone().into())?;
        }
    } else {
        let range = workbook.worksheet_range(sheet)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            add((top + row as u32, left + column as u32), value)?;
        }
    }
    Ok(cells)
}

/// calamine gives the merged ranges of `.xlsx` and `.xls` files only.
fn merged_ranges(
    workbook: &mut Sheets<Cursor<&[u8]>>,
    sheet: &str,
) -> Result<Vec<Dimensions>, Problem> {
    let ranges = match workbook {
        Sheets::Xlsx(workbook) => {
            workbook.worksheet_merge_cells(sheet).transpose().map_err(|cause| cause.to_string())?
        }
        Sheets::Xls(workbook) => workbook.worksheet_merge_cells(sheet),
        _ => None,
    };
    Ok(ranges.unwrap_or_default())
}

/// Copies each merged cell down to the rows that it spans. Empty rows stay empty, and nothing is
/// copied sideways, since either would repeat a clip or a column's name.
fn fill_merged(cells: Vec<Cell>, merged: &[Dimensions]) -> Result<Vec<Cell>, Problem> {
    if merged.is_empty() {
        return Ok(cells);
    }
    let mut cells: BTreeMap<_, _> =
        cells.into_iter().map(|(row, column, text)| ((row, column), text)).collect();
    let (rows, mut bytes) = (cells.keys().map(|&(row, _)| row).dedup().collect_vec(), 0);
    for &Dimensions { start: (top, left), end: (bottom, _) } in merged {
        let Some(text) = cells.get(&(top, left)).cloned() else { continue };
        let below = &rows[rows.partition_point(|&row| row <= top)..];
        for &row in below.iter().take_while(|&&row| row <= bottom) {
            bytes += (text.len() + size_of::<Cell>()) as u64;
            if bytes > MAX_DOCUMENT {
                return Err(TOO_LARGE.into());
            }
            cells.insert((row, left), text.clone());
        }
    }
    Ok(cells.into_iter().map(|((row, column), text)| (row, column, text)).collect())
}

const TOO_LARGE: &str = "a sheet is past the limit of 1 GiB as text";

/// Writes each row on the line of its number, so that messages name the right row.
fn to_csv(mut cells: Vec<Cell>) -> Result<String, Problem> {
    cells.sort_by_key(|&(row, column, _)| (row, column));
    let last_column = cells.iter().map(|&(_, column, _)| column).max().unwrap_or(0);
    let rows = cells.last().map_or(0, |&(row, ..)| u64::from(row) + 1);
    if rows.saturating_mul(u64::from(last_column) + 1) > MAX_DOCUMENT {
        return Err(TOO_LARGE.into());
    }
    let (mut csv, mut line) = (String::new(), 0);
    for row in cells.chunk_by(|a, b| a.0 == b.0) {
        csv += &"\n".repeat((row[0].0 - line) as usize);
        line = row[0].0;
        let mut at = 0;
        for (_, column, text) in row {
            csv += &",".repeat((column - at) as usize);
            at = *column;
            match text.contains([',', '"', '\n', '\r']) {
                true => csv.extend(["\"", &text.replace('"', "\"\""), "\""]),
                false => csv += text,
            }
        }
        csv += &",".repeat((last_column - at) as usize);
    }
    Ok(csv + "\n")
}

fn text_of(value: &Data) -> String {
    match value {
        Data::DateTime(time) => time_text(time),
        // OpenDocument writes a time as `PT00H01M02.5S`.
        Data::DurationIso(time) => {
            match time.strip_prefix("PT").and_then(|t| t.strip_suffix('S')) {
                Some(clock) if clock.contains('H') && clock.contains('M') => {
                    clock.replace(['H', 'M'], ":")
                }
                _ => time.clone(),
            }
        }
        other => other.to_string(),
    }
}

/// A time cell holds a number of days. A length becomes a clock time, and a date ISO text.
fn time_text(time: &ExcelDateTime) -> String {
    if time.is_duration() || time.as_f64() < 1.0 {
        let sign = if time.as_f64() < 0.0 { "-" } else { "" };
        let micros = (time.as_f64().abs() * 86_400e6).round() as u64;
        let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
        let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        let fraction = format!(".{micros:06}");
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        return format!("{sign}{hours}:{minutes:02}:{seconds:02}{fraction}");
    }
    match time.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}
