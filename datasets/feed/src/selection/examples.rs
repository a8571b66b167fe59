//! Finds the rows that a feed tries before it starts.

use indexmap::IndexMap;
use rayon::prelude::*;
use wavefeed_udfs::Context;

use super::Part;
use crate::collate::{self, Kind};
use crate::error::Result;

/// A part's rows are divided among this many parallel tasks, since each row may need a file to be
/// opened.
const TASKS: usize = 256;

/// What has been found so far in each input that holds tensors or references.
#[derive(Debug, Default)]
pub(crate) struct Examples(Vec<Found>);

#[derive(Debug, Default)]
struct Found {
    first_of_kind: IndexMap<Option<Kind>, usize, foldhash::fast::RandomState>,
    /// The frames and the position of the shortest row.
    shortest: Option<(Option<usize>, usize)>,
}

impl Examples {
    pub(crate) fn add(&mut self, part: &Part, context: &Context) -> Result<()> {
        let task_rows = part.len().div_ceil(TASKS).max(1);
        for (input, format_of) in part.input_formats(context).enumerate() {
            let scan = |start: usize| {
                let (mut kinds, mut shortest) = (Vec::new(), (Some(usize::MAX), start));
                for row in start..part.len().min(start + task_rows) {
                    let format = format_of(row)?;
                    let kind = format.as_ref().map(collate::kind);
                    if kinds.iter().all(|(known, _)| *known != kind) {
                        kinds.push((kind, row));
                    }
                    shortest = shortest.min((format.map(|format| format.frames), row));
                }
                Ok((kinds, shortest))
            };
            let starts = (0..part.len()).into_par_iter().step_by(task_rows);
            let (kinds, shortest): (Vec<_>, Vec<_>) = starts.map(scan).collect::<Result<_>>()?;

            self.0.resize_with(self.0.len().max(input + 1), Found::default);
            let found = &mut self.0[input];
            for (kind, row) in kinds.into_iter().flatten() {
                found.first_of_kind.entry(kind).or_insert(part.first + row);
            }
            let shortest = shortest.into_iter().map(|(frames, row)| (frames, part.first + row));
            found.shortest = shortest.chain(found.shortest).min();
        }
        Ok(())
    }

    /// In order: the first row, the first of each rate and shape, and the shortest.
    pub(crate) fn finish(self) -> Vec<u32> {
        let of_input = |Found { first_of_kind, shortest }| {
            first_of_kind.into_values().chain(shortest.map(|(_, row)| row))
        };
        let found = self.0.into_iter().flat_map(of_input).map(|row| row as u32);
        let mut rows = Vec::from_iter(found.chain([0]));
        rows.sort_unstable();
        rows.dedup();
        rows
    }
}
