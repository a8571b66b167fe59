//! Gets the lengths, weights and groups that a sampler needs from a feed's rows, and checks them.

use std::sync::{Arc, OnceLock};

use crate::FeedOptions;
use crate::error::{Result, refuse};
use crate::mixed::Mixed;
use crate::sampler::{
    Batching, ByGroup, ByLength, Cycles, Draw, Extents, LayoutVersion, Sampler, Weights,
};
use crate::selection::{LengthScan, Lengths, NO_GROUP, Selection, number};

/// Chooses how rows are batched, from options that have passed [`FeedOptions::check`].
pub(crate) fn sampler(
    selection: &Selection,
    options: &FeedOptions,
    mixed: Option<&Mixed>,
    version: LayoutVersion,
    extents: Option<Extents>,
) -> Result<Sampler> {
    let draw = draw(selection, options, mixed, extents.as_ref())?;
    let batch_size = options.batch_size.unwrap_or(1);
    let batching = match (options.batch_seconds, &options.group_by) {
        (Some(budget), _) => {
            let lengths = lengths(selection, options, version)?;
            check_lengths(selection, &lengths, budget, options)?;
            let max_rows = options.max_batch_size.unwrap_or(usize::MAX);
            Batching::Length(ByLength::new(lengths.values, lengths.of_rows, budget, max_rows))
        }
        (None, Some(_)) => {
            let per_group = options.per_group.unwrap_or(1);
            let members = members(selection, batch_size, options)?;
            Batching::Group(ByGroup::new(members, per_group, batch_size, options.epoch_size))
        }
        (None, None) => Batching::Size(batch_size),
    };
    Ok(Sampler {
        rows: selection.rows(),
        version,
        batching,
        draw,
        shuffle: options.shuffle,
        block_size: options.block_size,
        extents,
        seed: options.seed,
        longest: OnceLock::new(),
        laned_batches: OnceLock::new(),
    })
}

fn draw(
    selection: &Selection,
    options: &FeedOptions,
    mixed: Option<&Mixed>,
    extents: Option<&Extents>,
) -> Result<Draw> {
    let (rows, seed) = (selection.rows(), options.shuffle.then_some(options.seed));
    let placement = extents.map(|extents| Arc::clone(&extents.placement));
    let is_plain_mix = selection.query.mix.is_some() && options.block_size.is_none();
    Ok(match (mixed, &options.weight, options.epoch_size) {
        (Some(Mixed { shares, dataset_of_group }), ..) => {
            let dataset_of =
                |row: u32| dataset_of_group[selection.index.groups[row as usize] as usize];
            let per_epoch = Vec::from_iter(shares.iter().map(|share| share.epoch_clips));
            Draw::Cycles(Cycles::new(rows, dataset_of, &per_epoch, seed, placement))
        }
        _ if options.group_by.is_some() => Draw::EveryRow,
        (None, None, None) => Draw::EveryRow,
        // A random sample of single rows would leave holes in every extent.
        (None, None, Some(size)) if placement.is_some() || is_plain_mix => {
            Draw::Cycles(Cycles::new(rows, |_| 0, &[size], seed, placement))
        }
        _ => Draw::Weighted(weights(selection, options)?),
    })
}

fn weights(selection: &Selection, options: &FeedOptions) -> Result<Weights> {
    let weights = options.weight.as_ref().map(|_| selection.index.weights.clone());
    if let Some(weights) = &weights {
        if let Some(row) = weights.iter().position(|weight| !(0.0..=1e200).contains(weight)) {
            let weight = shown(number(weights[row]));
            let cause = format!("its weight is {weight}; a weight must be a number, 0 or more");
            return Err(selection.row_error(row, cause));
        }
        if weights.iter().all(|&weight| weight == 0.0) {
            return refuse(
                "every row has weight 0; if the weight divides whole numbers, write 1.0 / n",
            );
        }
    }
    Ok(Weights::new(weights, selection.rows(), options.epoch_size))
}

/// The rows of each group, with the groups in order of first appearance.
fn members(
    selection: &Selection,
    batch_size: usize,
    options: &FeedOptions,
) -> Result<Vec<Vec<u32>>> {
    let groups = &selection.index.groups;
    if let Some(row) = groups.iter().position(|&group| group == NO_GROUP) {
        return Err(selection.row_error(row, "its group is null; leave such rows out with WHERE"));
    }
    let mut members = vec![Vec::new(); groups.iter().max().map_or(0, |&last| last as usize + 1)];
    groups.iter().zip(0..).for_each(|(&group, row)| members[group as usize].push(row));
    members.iter_mut().for_each(Vec::shrink_to_fit);
    let per_group = options.per_group.unwrap_or(1);
    if let Some(small) = members.iter().find(|rows| rows.len() < per_group) {
        let group = selection.shown(small[0] as usize, selection.columns.group).unwrap_or_default();
        let rows = small.len();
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
    options: &FeedOptions,
    version: LayoutVersion,
) -> Result<Lengths> {
    if let Some(known) = selection.index.lengths.as_ref().filter(|_| version == LayoutVersion::V2) {
        return Ok(known.clone());
    }
    let mut scan = LengthScan::new(&selection.query.program, options, version);
    selection.parts().try_for_each(|part| scan.add(&part?))?;
    Ok(scan.finish())
}

fn check_lengths(
    selection: &Selection,
    lengths: &Lengths,
    budget: f64,
    options: &FeedOptions,
) -> Result<()> {
    for (&length, position) in lengths.values.iter().zip(0..) {
        let cause = match number(length) {
            Some(f64::INFINITY) if options.length.is_none() => {
                "batch_seconds cannot tell how long the query's calls make it; give the most seconds that a row can have as `length`".into()
            }
            Some(seconds) if seconds > budget => format!(
                "it can be {seconds} s long, over batch_seconds={budget}; raise that, crop long rows or leave them out with WHERE, or give a closer bound as `length`"
            ),
            Some(0.0..) => continue,
            other => format!("its length is {}; `length` must give seconds", shown(other)),
        };
        let row = lengths.of_rows.iter().position(|&own| own == position).unwrap_or(0);
        return Err(selection.row_error(row, cause));
    }
    Ok(())
}

fn shown(number: Option<f64>) -> String {
    number.map_or("null".into(), |number| number.to_string())
}
