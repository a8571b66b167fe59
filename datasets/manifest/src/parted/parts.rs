//! How a table's rows are divided.

use std::ops::Range;
use std::sync::Arc;

use wavefeed_spool::{part_bytes, part_rows};

use super::Parted;

/// The first row of each part, and then the number of rows. A part may be empty.
#[derive(Clone, Debug)]
pub(crate) struct Parts(Arc<[usize]>);

impl Parts {
    /// The rows at which a part ends: fewer than in a spool, because every thread holds a part.
    pub(crate) fn usual_rows() -> usize {
        part_rows().min(1 << 14)
    }

    /// The bytes at which a part of wide rows ends early.
    pub(crate) fn usual_bytes() -> usize {
        part_bytes() / 8
    }

    pub(crate) fn of_sizes(sizes: impl IntoIterator<Item = usize>) -> Self {
        let ends = sizes.into_iter().scan(0, |end, size| {
            *end += size;
            Some(*end)
        });
        Self(std::iter::once(0).chain(ends).collect())
    }

    /// Parts of the usual size.
    pub(crate) fn of_rows(rows: usize) -> Self {
        Self((0..rows).step_by(Self::usual_rows()).chain([rows]).collect())
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len() - 1
    }

    pub(crate) fn rows(&self) -> usize {
        self.0[self.count()]
    }

    pub(crate) fn sizes(&self) -> impl Iterator<Item = usize> {
        self.0.windows(2).map(|bounds| bounds[1] - bounds[0])
    }

    pub(super) fn range(&self, index: usize) -> Range<usize> {
        self.0[index]..self.0[index + 1]
    }

    /// The rows of each part.
    pub(crate) fn ranges(&self) -> Parted<Range<usize>> {
        let parts = self.clone();
        Parted::new(self, move |index| Ok(parts.range(index)))
    }

    /// The index of the part that has a row, and the row's index in that part.
    pub(crate) fn locate(&self, row: usize) -> (usize, usize) {
        let index = self.0.partition_point(|&start| start <= row) - 1;
        (index, row - self.0[index])
    }
}
