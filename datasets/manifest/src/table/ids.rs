//! Gives every row a unique id.

use std::fmt::Write;

use arrow::array::{Array, AsArray, StringArray, StringBuilder};
use arrow::datatypes::Float64Type;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::union::Union;
use crate::Purpose;
use crate::error::{ManifestError, Result};
use crate::strings::{append, by_row, may_repeat};

/// A row's explicit id, or else its path, plus `@start` for a segment and `#2` for a duplicate.
pub(super) fn assign(
    all: &Union,
    purpose: Purpose,
    warnings: &mut Vec<String>,
) -> Result<StringArray> {
    let stated = all.columns.get("id").and_then(|ids| ids.as_string_opt::<i32>());
    let is_stated =
        |row: usize| stated.is_some_and(|ids| ids.is_valid(row) && !ids.value(row).is_empty());
    let ids = match stated {
        Some(ids) if (0..all.rows).all(is_stated) => ids.clone(),
        _ => from_paths(all, |row| Some(stated.filter(|_| is_stated(row))?.value(row)))?,
    };
    if !may_repeat(&ids) {
        return Ok(ids);
    }

    let mut taken = HashSet::with_capacity(all.rows);
    for row in (0..all.rows).filter(|&row| is_stated(row)) {
        let id = ids.value(row);
        if !taken.insert(id) && purpose == Purpose::Manifest {
            let first =
                (0..row).find(|&first| is_stated(first) && ids.value(first) == id).unwrap_or(row);
            return Err(ManifestError::DuplicateId {
                id: id.to_owned(),
                first: all.location(first),
                second: all.location(row),
            });
        }
    }
    let repeats: Vec<_> =
        (0..all.rows).filter(|&row| !is_stated(row) && !taken.insert(ids.value(row))).collect();
    let Some(&first) = repeats.first() else { return Ok(ids.clone()) };
    if purpose == Purpose::Manifest {
        warnings.push(format!(
            "{}: {:?} repeats an earlier path and start (rows that do: {}), so its id ends in #2; \
             segments need a column `start` in seconds",
            all.location(first),
            ids.value(first),
            repeats.len()
        ));
    }
    numbered(&ids, &repeats, &taken)
}

fn from_paths<'a>(
    all: &'a Union,
    stated: impl Fn(usize) -> Option<&'a str> + Sync,
) -> Result<StringArray> {
    let paths = all.columns.get("path").and_then(|paths| paths.as_string_opt::<i32>());
    let starts =
        all.columns.get("start").and_then(|starts| starts.as_primitive_opt::<Float64Type>());
    Ok(by_row(all.rows, |row, ids| {
        if let Some(id) = stated(row) {
            return append(ids, &[id]);
        }
        let path = paths.filter(|paths| paths.is_valid(row)).map_or("", |paths| paths.value(row));
        let Some(starts) = starts.filter(|starts| starts.is_valid(row)) else {
            return append(ids, &[path]);
        };
        // Text written to a builder becomes a prefix of its next value.
        let _ = write!(ids, "{path}@{}", starts.value(row));
        append(ids, &[""])
    })?)
}

fn numbered(ids: &StringArray, repeats: &[usize], taken: &HashSet<&str>) -> Result<StringArray> {
    let mut numbered = StringBuilder::with_capacity(ids.len(), ids.value_data().len());
    let (mut counts, mut repeats) = (HashMap::new(), repeats.iter().peekable());
    for (row, id) in ids.iter().flatten().enumerate() {
        if repeats.next_if_eq(&&row).is_none() {
            append(&mut numbered, &[id])?;
            continue;
        }
        let count = counts.entry(id).or_insert(1usize);
        let free = loop {
            *count += 1;
            let candidate = format!("{id}#{count}");
            if !taken.contains(candidate.as_str()) {
                break candidate;
            }
        };
        append(&mut numbered, &[&free])?;
    }
    Ok(numbered.finish())
}
