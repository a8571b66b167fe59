//! The rows that meet a condition.

use super::{Parted, Parts};
use crate::error::Result;

/// Some of a table's rows, by their indices in the whole table.
pub(crate) type Rows = Parted<Vec<usize>>;

impl<T: 'static> Parted<T> {
    /// `holds` is given a part, and the index of a row in that part.
    pub(crate) fn rows_where(
        &self,
        holds: impl Fn(&T, usize) -> bool + Send + Sync + 'static,
    ) -> Rows {
        self.parts.ranges().zip(self).map(move |(rows, part)| {
            rows.clone().filter(|row| holds(&part, row - rows.start)).collect()
        })
    }

    /// The part that has a row, and the row's index in that part.
    pub(crate) fn at(&self, row: usize) -> Result<(T, usize)> {
        let (index, row) = self.parts.locate(row);
        Ok((self.part(index)?, row))
    }
}

impl Rows {
    pub(crate) fn first(&self) -> Result<Option<usize>> {
        self.find_map(|rows| rows.first().copied())
    }

    pub(crate) fn count(&self) -> Result<usize> {
        Ok(self.as_parts()?.rows())
    }

    /// The parts of a table that has only these rows.
    pub(crate) fn as_parts(&self) -> Result<Parts> {
        Ok(Parts::of_sizes(self.gather(|rows| Ok(rows.len()))?))
    }

    /// Up to `most` evenly spaced rows.
    pub(crate) fn spread(&self, most: usize) -> Result<Vec<usize>> {
        let rows = self.cached();
        let rows = Self { parts: rows.as_parts()?, ..rows };
        let picked = (0..rows.parts.rows()).step_by(rows.parts.rows().div_ceil(most).max(1));
        picked.map(|nth| rows.at(nth).map(|(rows, nth)| rows[nth])).collect()
    }
}
