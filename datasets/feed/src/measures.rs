//! Gets the lengths, weights and groups that a sampler needs from a feed's rows, and checks them.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use arrow::util::display::array_value_to_string;
use indexmap::IndexMap;
use itertools::Itertools;
use wavefeed_store::hash_rows;
use wavefeed_tensor::TENSOR;

use crate::error::{Result, refuse};
use crate::sampler::{Batching, ByGroup, ByLength, LayoutVersion, Sampler, Weights};
use crate::{FeedOptions, Selection};

/// If `length` is at most this many seconds below a row's computed bound, the difference is taken
/// to be rounding to whole frames, and the bound is used instead.
const ROUNDING: f64 = 0.1;

/// Chooses how rows are batched, from options that have passed [`FeedOptions::check`].
pub(crate) fn sampler(
    selection: &Selection,
    options: &FeedOptions,
    version: LayoutVersion,
) -> Result<Sampler> {
    let resamples =
        options.group_by.is_none() && (options.weight.is_some() || options.epoch_size.is_some());
    let weights = resamples.then(|| weights(selection)).transpose()?;
    let batch_size = options.batch_size.unwrap_or(1);
    let batching = match (options.batch_seconds, &selection.groups) {
        (Some(budget), _) => Batching::Length(ByLength {
            seconds: lengths(selection, budget, options, version)?,
            budget,
            max_rows: options.max_batch_size.unwrap_or(usize::MAX),
        }),
        (None, Some(groups)) => {
            let per_group = options.per_group.unwrap_or(1);
            let members = members(selection, groups, batch_size, options)?;
            Batching::Group(ByGroup::new(members, per_group, batch_size, options.epoch_size))
        }
        (None, None) => Batching::Size(batch_size),
    };
    Ok(Sampler {
        rows: selection.rows(),
        version,
        batching,
        weights: weights.map(|weights| Weights::new(weights, options.epoch_size)),
        shuffle: options.shuffle,
        block_size: options.block_size,
        seed: options.seed,
    })
}

fn weights(selection: &Selection) -> Result<Vec<f64>> {
    let Some(weights) = &selection.weights else { return Ok(vec![1.0; selection.rows()]) };
    let check = |(row, weight): (usize, Option<f64>)| match weight {
        Some(weight @ 0.0..=1e200) => Ok(weight),
        _ => Err(selection.row_error(
            row,
            format!("its weight is {}; a weight must be a number, 0 or more", shown(weight)),
        )),
    };
    let weights: Vec<_> = weights
        .as_primitive::<Float64Type>()
        .iter()
        .enumerate()
        .map(check)
        .collect::<Result<_>>()?;
    if weights.iter().all(|&weight| weight == 0.0) {
        return refuse(
            "every row has weight 0; if the weight divides whole numbers, write 1.0 / n",
        );
    }
    Ok(weights)
}

/// The rows of each group, with the groups in order of first appearance.
fn members(
    selection: &Selection,
    groups: &ArrayRef,
    batch_size: usize,
    options: &FeedOptions,
) -> Result<Vec<Vec<u32>>> {
    if let Some(row) =
        groups.logical_nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid))
    {
        return Err(selection.row_error(row, "its group is null; leave such rows out with WHERE"));
    }
    let mut members = IndexMap::<u128, Vec<u32>>::new();
    for (group, row) in hash_rows(groups)?.into_iter().zip(0..) {
        members.entry(group).or_default().push(row);
    }
    let (members, per_group) =
        (Vec::from_iter(members.into_values()), options.per_group.unwrap_or(1));
    if let Some(small) = members.iter().find(|rows| rows.len() < per_group) {
        let (group, rows) = (array_value_to_string(groups, small[0] as usize)?, small.len());
        return refuse(format!(
            "the group {group} has {rows} rows, fewer than per_group={per_group}; lower that, or leave small groups out with \
                 QUALIFY count(*) OVER (PARTITION BY {}) >= {per_group}",
            options.group_by.as_deref().unwrap_or_default()
        ));
    }
    let groups_per_batch = batch_size / per_group;
    if members.len() < groups_per_batch {
        return refuse(format!(
            "a batch of {batch_size} with per_group={per_group} needs {groups_per_batch} groups, and there are {}; lower batch_size",
            members.len()
        ));
    }
    Ok(members)
}

fn lengths(
    selection: &Selection,
    budget: f64,
    options: &FeedOptions,
    version: LayoutVersion,
) -> Result<Vec<f64>> {
    let check = |(row, length): (usize, Option<f64>)| {
        let cause = match length {
                Some(f64::INFINITY) if options.length.is_none() => {
                    "batch_seconds cannot tell how long the query's calls make it; give the most seconds that a row can have as `length`".into()
                }
                Some(seconds) if seconds > budget => format!(
                    "it can be {seconds} s long, over batch_seconds={budget}; raise that, crop long rows or leave them out with WHERE, or give a closer bound as `length`"
                ),
                Some(seconds @ 0.0..) => return Ok(seconds),
                _ => format!("its length is {}; `length` must give seconds", shown(length)),
            };
        Err(selection.row_error(row, cause))
    };
    longest_seconds(selection, options, version)?.into_iter().enumerate().map(check).collect()
}

/// An upper bound on each row's length in a batch, in seconds.
fn longest_seconds(
    selection: &Selection,
    options: &FeedOptions,
    version: LayoutVersion,
) -> Result<Vec<Option<f64>>> {
    let Selection { program, inputs, lengths, .. } = selection;
    let given = lengths.as_ref().filter(|_| options.length.is_some());
    let outputs_tensors = program.outputs().iter().any(|output| output.data_type == TENSOR);
    let bounds =
        (outputs_tensors && version == LayoutVersion::V2).then(|| program.longest_outputs(inputs));
    match (given.map(|given| given.as_primitive::<Float64Type>()), bounds) {
        (Some(given), Some(bounds)) => {
            let round = |(given, bound): (Option<f64>, Option<f64>)| {
                let given = given?;
                Some(
                    bound
                        .filter(|bound| (given..=given + ROUNDING).contains(bound))
                        .unwrap_or(given),
                )
            };
            Ok(given.iter().zip(bounds).map(round).collect())
        }
        (Some(given), None) => Ok(given.iter().collect()),
        (None, Some(bounds)) => Ok(bounds),
        (None, None) => {
            let formats: Vec<_> = selection.input_formats().collect();
            if formats.is_empty() {
                return refuse(
                    "batch_seconds needs audio among the query's columns, or `length` to say each row's seconds",
                );
            }
            let longest_input = |row| {
                let formats = formats.iter().filter_map(|format| format(row).transpose());
                formats.process_results(|all| all.map(|format| format.seconds()).reduce(f64::max))
            };
            (0..selection.rows()).map(longest_input).collect()
        }
    }
}

fn shown(number: Option<f64>) -> String {
    number.map_or("null".into(), |number| number.to_string())
}
