//! Gives every row a unique id.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray, StringBuilder};
use arrow::datatypes::Float64Type;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::union::Union;
use crate::Purpose;
use crate::error::Result;
use crate::strings::{append, by_row, may_repeat};

/// A row's explicit id, or else its path, plus `@start` for a segment. A repeat ends in `#2`.
pub(super) fn assign(
    all: &mut Union,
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

    // A stated id has precedence over an id made from a path. A table to join keeps its repeats.
    let mut taken = HashSet::with_capacity(all.rows);
    let mut repeats: Vec<_> = (0..all.rows)
        .filter(|&row| is_stated(row) && !taken.insert(ids.value(row)))
        .filter(|_| purpose == Purpose::Manifest)
        .collect();
    if let Some(&row) = repeats.first() {
        let id = ids.value(row);
        let first = (0..row).find(|&first| is_stated(first) && ids.value(first) == id);
        warnings.push(format!(
            "{}: the id {id:?} is also that of {}, so it ends in #2 here (rows that repeat an id: {}); \
             the column `original_id` keeps the source's ids",
            all.location(row),
            all.location(first.unwrap_or(row)),
            repeats.len()
        ));
    }
    let original = stated.filter(|_| !repeats.is_empty()).cloned();
    let unstated: Vec<_> =
        (0..all.rows).filter(|&row| !is_stated(row) && !taken.insert(ids.value(row))).collect();
    if let Some(&first) = unstated.first().filter(|_| purpose == Purpose::Manifest) {
        warnings.push(format!(
            "{}: {:?} repeats an earlier path and start (rows that do: {}), so its id ends in #2; \
             if the rows are segments, name their start with --column start=NAME",
            all.location(first),
            ids.value(first),
            unstated.len()
        ));
    }
    repeats.extend(unstated);
    repeats.sort_unstable();
    if let Some(original) = original {
        all.columns.entry("original_id".to_owned()).or_insert(Arc::new(original));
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
