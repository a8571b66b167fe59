//! Measures the datasets of a mix among a feed's rows.

use wavefeed_tensor::holds_leaves;

use crate::error::{Result, refuse};
use crate::selection::{Selection, number};
use crate::{FeedOptions, MixQuery, Share};

/// A feed's rows, divided among the datasets of its mix.
#[derive(Debug)]
pub(crate) struct Mixed {
    pub(crate) shares: Vec<Share>,
    /// For each group of the selection, its position in `shares`.
    pub(crate) dataset_of_group: Vec<usize>,
}

impl Mixed {
    pub(crate) fn new(
        selection: &Selection,
        mix: &MixQuery,
        options: &FeedOptions,
    ) -> Result<Self> {
        let mut sizes = mix.empty_shares();
        let (groups, mut dataset_of_group) = (&selection.index.groups, Vec::new());
        for (row, &group) in groups.iter().enumerate() {
            if group as usize >= dataset_of_group.len() {
                let name = selection.shown(row, selection.columns.group).unwrap_or_default();
                let Some(dataset) = sizes.iter().position(|own| own.dataset == name) else {
                    let cause = format!(
                        "its `dataset` is '{name}', which is not in the mix; leave that column as it is"
                    );
                    return Err(selection.row_error(row, cause));
                };
                dataset_of_group.push(dataset);
            }
            sizes[dataset_of_group[group as usize]].clips += 1;
        }
        visit_seconds(selection, |row, seconds| {
            sizes[dataset_of_group[groups[row] as usize]].seconds += seconds;
        })?;
        let shares = mix.shares.divide(sizes, options.epoch_size)?;
        if shares.iter().map(|it| it.epoch_clips as u64).sum::<u64>() > 4_000_000_000 {
            return refuse(
                "these shares make an epoch of over 4,000,000,000 rows; give an epoch_size",
            );
        }
        Ok(Self { shares, dataset_of_group })
    }
}

/// A row counts for the seconds that a batch gets of it: no more than its crop, and no padding.
fn visit_seconds(selection: &Selection, mut visit: impl FnMut(usize, f64)) -> Result<()> {
    if selection.columns.weight.is_some() {
        let stated = selection.index.weights.iter().map(|&it| number(it).unwrap_or(0.0));
        stated.enumerate().for_each(|(row, seconds)| visit(row, seconds));
        return Ok(());
    }
    let program = &selection.query.program;
    if !program.inputs().fields().iter().any(|input| holds_leaves(input.data_type())) {
        return Ok(());
    }
    for part in selection.parts() {
        let part = part?;
        let stored = part.longest_inputs(program.context())?;
        for (row, (stored, delivered)) in
            stored.into_iter().zip(part.longest_outputs(program)?).enumerate()
        {
            visit(part.first + row, stored.unwrap_or(0.0).min(delivered.unwrap_or(f64::INFINITY)));
        }
    }
    Ok(())
}
