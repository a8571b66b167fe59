//! Divides rows among the tasks of a job array by their audio file, so that one task reads each.

use std::path::PathBuf;

use foldhash::HashMap;
use wavefeed_store::Member;
use xxhash_rust::xxh3::xxh3_64;

use super::{AudioFile, RowPlan};
use crate::ArraySlice;

#[derive(Debug)]
pub(crate) struct Slicer {
    slice: ArraySlice,
    has_stages: bool,
    /// The position of each file in the first part of the first stage. Later stages have other rows in each task, so
    /// a position in one of those would name different files.
    first_stage: Option<HashMap<(PathBuf, Member), usize>>,
}

impl Slicer {
    pub(crate) fn new(slice: ArraySlice) -> Self {
        Self { slice, has_stages: false, first_stage: None }
    }

    pub(crate) fn expect_stages(&mut self) {
        self.has_stages = true;
    }

    /// This task's rows, and the others.
    pub(crate) fn divide(&mut self, plan: &RowPlan) -> (Vec<u32>, Vec<u32>) {
        let (files, ArraySlice { index, count }) = (&plan.cell_plan.audio_files, self.slice);
        let name = |file: &AudioFile| (file.path.clone(), file.member);
        let unit = |row: u32| match (&self.first_stage, files.of_row(row).next()) {
            (None, _) => files.indices_in(row).next().unwrap_or(row) as usize,
            (Some(_), None) => xxh3_64(plan.ids.value(row as usize).as_bytes()) as usize,
            (Some(known), Some(file)) => known.get(&name(file)).copied().unwrap_or_else(|| {
                xxh3_64(format!("{} {:?}", file.path.display(), file.member).as_bytes()) as usize
            }),
        };
        let divided = plan.rows.iter().partition(|&&row| unit(row) % count == index);
        if self.has_stages {
            self.first_stage.get_or_insert_with(|| files.iter().map(name).zip(0..).collect());
        }
        divided
    }
}
