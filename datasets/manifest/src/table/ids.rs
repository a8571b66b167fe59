//! Gives every row a unique id.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, Float64Array, StringArray, StringBuilder};
use itertools::izip;

use super::union::Union;
use crate::Purpose;
use crate::error::Result;
use crate::parted::{Column, Digest, Numbers, Parted, Repeats, Texts, digest};
use crate::strings::{append, by_row};

/// A row's explicit id, or else its path, plus `@start` for a segment. A repeat ends in `#2`.
pub(super) fn assign(
    all: &mut Union,
    purpose: Purpose,
    warnings: &mut Vec<String>,
) -> Result<Texts> {
    let texts = |name| {
        all.columns.get(name).and_then(Column::texts).unwrap_or_else(|| Texts::nulls(&all.parts))
    };
    let starts = all.columns.get("start").and_then(Column::numbers);
    let starts = starts.unwrap_or_else(|| Numbers::nulls(&all.parts));
    let (stated, places) = (texts("id"), texts("path").zip(&starts));
    let own = stated.clone();
    let ids = Parted::new(&all.parts, move |index| match own.part(index)? {
        stated if (0..stated.len()).all(|row| is_stated(&stated, row)) => Ok(stated),
        stated => from_paths(&stated, places.part(index)?),
    });
    let repeats = Repeats::of(&ids)?;
    if repeats.is_empty() {
        return Ok(ids);
    }

    let are_stated = stated.map(|ids| (0..ids.len()).map(|row| is_stated(&ids, row)).collect());
    let rows = ids.zip(&are_stated);
    let mut numbering = Numbering::new(&rows, repeats, purpose)?;
    let numbered = rows
        .with_first_rows()
        .store_in_order(|(first, (ids, are_stated))| numbering.number(first, &ids, &are_stated))?;
    if let Some(Renamed { row, id, count }) = numbering.stated {
        let wanted = id.clone();
        let has_it = move |ids: &StringArray, row| ids.is_valid(row) && ids.value(row) == wanted;
        warnings.push(format!(
            "{}: the id {id:?} is also that of {}, so it ends in #2 here (rows that repeat an id: {count}); \
             the column `original_id` keeps the source's ids",
            all.location(row),
            all.location(stated.rows_where(has_it).first()?.unwrap_or(row)),
        ));
        all.columns.entry("original_id".to_owned()).or_insert(stated.into());
    }
    if let Some(Renamed { row, id, count }) = numbering.unstated
        && purpose == Purpose::Manifest
    {
        warnings.push(format!(
            "{}: {id:?} repeats an earlier path and start (rows that do: {count}), so its id ends in #2; \
             if the rows are segments, name their start with --column start=NAME",
            all.location(row),
        ));
    }
    Ok(numbered)
}

fn is_stated(ids: &StringArray, row: usize) -> bool {
    ids.is_valid(row) && ids.value_length(row) > 0
}

fn from_paths(stated: &StringArray, places: (StringArray, Float64Array)) -> Result<StringArray> {
    let (paths, starts) = places;
    let rows = paths.len();
    if stated.null_count() == rows && starts.null_count() == rows && paths.null_count() == 0 {
        return Ok(paths);
    }
    Ok(by_row(rows, |row, ids| {
        if is_stated(stated, row) {
            return append(ids, &[stated.value(row)]);
        }
        let path = if paths.is_valid(row) { paths.value(row) } else { "" };
        if starts.is_null(row) {
            return append(ids, &[path]);
        }
        // Text written to a builder becomes a prefix of its next value.
        let _ = write!(ids, "{path}@{}", starts.value(row));
        append(ids, &[""])
    })?)
}

/// The first of some rows that were given a number, and how many there are.
struct Renamed {
    row: usize,
    id: String,
    count: usize,
}

/// Numbers the rows that repeat an id. It knows only of the ids that repeat.
struct Numbering {
    purpose: Purpose,
    repeats: Repeats,
    /// For each id, whether a source states it. That row has precedence over one with such a path.
    is_stated: Vec<bool>,
    /// For each id, whether a row has kept it.
    is_kept: Vec<bool>,
    /// For each id, the last number that was tried.
    numbers: Vec<u32>,
    /// The ids that already end as a repeat would, sorted.
    taken: Vec<Digest>,
    stated: Option<Renamed>,
    unstated: Option<Renamed>,
}

impl Numbering {
    fn new(
        rows: &Parted<(StringArray, Vec<bool>)>,
        repeats: Repeats,
        purpose: Purpose,
    ) -> Result<Self> {
        let is_stated = Vec::from_iter((0..repeats.len()).map(|_| AtomicBool::new(false)));
        let taken = rows.gather(|(ids, are_stated)| {
            let stated =
                izip!(ids.iter().flatten(), are_stated).filter(|(_, is_stated)| *is_stated);
            for index in stated.filter_map(|(id, _)| repeats.index_of(id)) {
                is_stated[index].store(true, Ordering::Relaxed);
            }
            let is_like_repeat = |id: &&str| {
                id.rsplit_once('#').is_some_and(|(stem, _)| repeats.index_of(stem).is_some())
            };
            Ok(Vec::from_iter(ids.iter().flatten().filter(is_like_repeat).map(digest)))
        })?;
        let mut taken = taken.concat();
        taken.sort_unstable();
        Ok(Self {
            purpose,
            is_stated: is_stated.into_iter().map(AtomicBool::into_inner).collect(),
            is_kept: vec![false; repeats.len()],
            numbers: vec![1; repeats.len()],
            repeats,
            taken,
            stated: None,
            unstated: None,
        })
    }

    /// The ids of the next part, which starts at row `first`.
    fn number(&mut self, first: usize, ids: &StringArray, stated: &[bool]) -> Result<StringArray> {
        let mut numbered = StringBuilder::with_capacity(ids.len(), 0);
        for (row, id, &is_stated) in izip!(first.., ids.iter().flatten(), stated) {
            let index = self.repeats.index_of(id).filter(|&index| !self.keeps(index, is_stated));
            let Some(index) = index else {
                append(&mut numbered, &[id])?;
                continue;
            };
            let renamed = if is_stated { &mut self.stated } else { &mut self.unstated };
            renamed.get_or_insert_with(|| Renamed { row, id: id.to_owned(), count: 0 }).count += 1;
            let free = loop {
                self.numbers[index] += 1;
                let candidate = format!("{id}#{}", self.numbers[index]);
                if self.taken.binary_search(&digest(&candidate)).is_err() {
                    break candidate;
                }
            };
            append(&mut numbered, &[&free])?;
        }
        Ok(numbered.finish())
    }

    /// Whether the next row that has this id keeps it. A table to join keeps its stated repeats.
    fn keeps(&mut self, index: usize, is_stated: bool) -> bool {
        is_stated && self.purpose == Purpose::Join
            || is_stated == self.is_stated[index]
                && !std::mem::replace(&mut self.is_kept[index], true)
    }
}
