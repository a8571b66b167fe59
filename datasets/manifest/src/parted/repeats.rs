//! Finds the texts that occur more than once, with 12 bytes of memory for each row.

use arrow::array::Array;
use itertools::Itertools;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::Texts;
use crate::error::Result;

/// Stands for a text. Among a billion texts, two have one digest with a chance of 1 in 10¹¹.
pub(crate) type Digest = (u32, u32, u32);

pub(crate) fn digest(text: &str) -> Digest {
    let hash = xxh3_128(text.as_bytes());
    (hash as u32, (hash >> 32) as u32, (hash >> 64) as u32)
}

/// The distinct texts that a column has in several rows. A null counts as an empty text.
pub(crate) struct Repeats(Vec<Digest>);

impl Repeats {
    pub(crate) fn of(texts: &Texts) -> Result<Self> {
        let mut all = vec![(0, 0, 0); texts.parts.rows()];
        let mut rest = all.as_mut_slice();
        let slots = texts.parts.sizes().filter_map(|rows| rest.split_off_mut(..rows)).collect_vec();
        slots.into_par_iter().enumerate().try_for_each(|(index, slots)| -> Result<()> {
            let part = texts.part(index)?;
            for (row, slot) in slots.iter_mut().enumerate() {
                *slot = digest(if part.is_valid(row) { part.value(row) } else { "" });
            }
            Ok(())
        })?;
        all.par_sort_unstable();
        let mut previous = None;
        all.retain(|digest| previous.replace(*digest) == Some(*digest));
        all.dedup();
        all.shrink_to_fit();
        Ok(Self(all))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A number below [`Self::len`] that only this text has, if the text repeats.
    pub(crate) fn index_of(&self, text: &str) -> Option<usize> {
        self.0.binary_search(&digest(text)).ok()
    }
}
