//! Counts the rows that a new version gains and loses.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use rayon::prelude::*;
use wavefeed_tensor::TENSOR;
use xxhash_rust::xxh3::xxh3_64;

use crate::contents::{ids, row_seconds};
use crate::error::{IfReadable, Result};
use crate::survey::Survey;
use crate::{Contents, Snapshot, Summary};

pub(crate) fn summarise(
    contents: &Contents,
    survey: &Survey,
    before: Option<&Snapshot>,
) -> Result<Summary> {
    let (rows, seconds) = (contents.rows.rows() as u64, survey.seconds);
    let all_new = Summary {
        rows,
        rejected: contents.rejects.len() as u64,
        seconds,
        bytes: survey.bytes,
        rows_added: rows,
        seconds_added: seconds,
        ..Summary::default()
    };
    let compared = before.map(|before| compare(contents, survey, before, all_new.clone()));
    Ok(compared.transpose().if_readable()?.flatten().unwrap_or(all_new))
}

/// Only the fragments that the two versions do not share are read.
fn compare(
    contents: &Contents,
    survey: &Survey,
    before: &Snapshot,
    mut summary: Summary,
) -> Result<Summary> {
    let old_hashes = before.fragment_hashes();
    let changed = survey.fragments.iter().filter(|(_, hash)| !old_hashes.contains(hash));
    let (mut new, rows) = (Vec::new(), contents.rows.select(&needed(contents.rows.schema()))?);
    for slices in rows.ranges(changed.map(|(rows, _)| rows.clone())) {
        new.extend(slices?.iter().flat_map(hashed));
    }
    new.par_sort_unstable_by_key(|(id, _)| *id);

    let mut is_added = vec![true; new.len()];
    for part in before.parts_apart(&needed(before.schema()), &survey.hashes) {
        for (id, seconds) in hashed(&part?) {
            match new.binary_search_by_key(&id, |(id, _)| *id) {
                Ok(position) => is_added[position] = false,
                Err(_) => {
                    summary.rows_removed += 1;
                    summary.seconds_removed += seconds;
                }
            }
        }
    }
    let added = new.iter().zip(is_added).filter(|(_, is_added)| *is_added);
    (summary.rows_added, summary.seconds_added) =
        added.fold((0, 0.0), |(rows, total), ((_, seconds), _)| (rows + 1, total + seconds));
    Ok(summary)
}

/// The columns that give a row's id and its seconds.
fn needed(schema: &Schema) -> Vec<String> {
    let fields = schema.fields().iter().filter(|field| {
        *field.data_type() == TENSOR || ["id", "duration"].contains(&field.name().as_str())
    });
    fields.map(|field| field.name().clone()).collect()
}

fn hashed(rows: &RecordBatch) -> impl Iterator<Item = (u64, f64)> {
    ids(rows).map(|id| xxh3_64(id.as_bytes())).zip(row_seconds(rows))
}
