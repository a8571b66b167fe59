//! Values for each row of a table, which are read or computed a part at a time.
//!
//! A table may be far larger than memory, and yet its last row may decide a column's type, or which
//! column is the start. So no step works on a part by itself: it asks its questions of whole
//! columns ([`Parted::any`], [`Parted::rows_where`]), and only then says how each part of a new
//! column is made ([`Parted::map`], [`Parted::store`]). Where parts end never changes an answer.

mod arrays;
mod column;
mod parts;
mod repeats;
mod rows;

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;
use wavefeed_files::locked;

use crate::error::{ManifestError, Result};

pub(crate) use arrays::{Numbers, Texts, Values};
pub(crate) use column::Column;
pub(crate) use parts::Parts;
pub(crate) use repeats::{Digest, Repeats, digest};

/// [`Parted::in_order`] reads this many parts ahead, or as many as have this many rows.
const PARTS_AHEAD: usize = 8;
const ROWS_AHEAD: usize = 1 << 16;

/// A `T` for each part of a table.
pub(crate) struct Parted<T> {
    parts: Parts,
    read: Arc<dyn Fn(usize) -> Result<T> + Send + Sync>,
}

impl<T: 'static> Parted<T> {
    /// `read` is given the index of a part, each time that the part is needed.
    pub(crate) fn new(
        parts: &Parts,
        read: impl Fn(usize) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self { parts: parts.clone(), read: Arc::new(read) }
    }

    pub(crate) fn parts(&self) -> &Parts {
        &self.parts
    }

    pub(crate) fn part(&self, index: usize) -> Result<T> {
        (self.read)(index)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Result<T>> {
        (0..self.parts.count()).map(|index| self.part(index))
    }

    /// Converts each part whenever it is read.
    pub(crate) fn map<U: 'static>(
        &self,
        convert: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Parted<U> {
        self.try_map(move |part| Ok(convert(part)))
    }

    /// Like [`Self::map`]. An error shows only if its part is read, so this must not validate.
    pub(crate) fn try_map<U: 'static>(
        &self,
        convert: impl Fn(T) -> Result<U> + Send + Sync + 'static,
    ) -> Parted<U> {
        let read = Arc::clone(&self.read);
        Parted::new(&self.parts, move |index| convert(read(index)?))
    }

    /// Pairs each part with that of `other`, which is of the same table.
    pub(crate) fn zip<U: 'static>(&self, other: &Parted<U>) -> Parted<(T, U)> {
        let (read, other) = (Arc::clone(&self.read), Arc::clone(&other.read));
        Parted::new(&self.parts, move |index| Ok((read(index)?, other(index)?)))
    }

    /// Pairs each part with the number of rows before it.
    pub(crate) fn with_first_rows(&self) -> Parted<(usize, T)> {
        self.parts.ranges().map(|rows| rows.start).zip(self)
    }

    /// Keeps the part that was read last, for looking up single rows in order.
    pub(crate) fn cached(&self) -> Self
    where
        T: Clone + Send,
    {
        let (read, last) = (Arc::clone(&self.read), Mutex::new(None::<(usize, T)>));
        Self::new(&self.parts, move |index| {
            if let Some((_, part)) = locked(&last).as_ref().filter(|(kept, _)| *kept == index) {
                return Ok(part.clone());
            }
            let part = read(index)?;
            *locked(&last) = Some((index, part.clone()));
            Ok(part)
        })
    }

    /// What `find` finds in the first part in which it finds anything.
    pub(crate) fn find_map<R: Send>(
        &self,
        find: impl Fn(T) -> Option<R> + Sync,
    ) -> Result<Option<R>> {
        let indices = (0..self.parts.count()).into_par_iter();
        indices.find_map_first(|index| self.part(index).map(&find).transpose()).transpose()
    }

    pub(crate) fn any(&self, holds: impl Fn(T) -> bool + Sync) -> Result<bool> {
        Ok(self.find_map(|part| holds(part).then_some(()))?.is_some())
    }

    /// A result for each part, computed in parallel, or else the error of the first that fails.
    pub(crate) fn gather<R: Send + Sync>(
        &self,
        of_part: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.gather_until(of_part)
    }

    fn gather_until<R: Send + Sync, E: From<ManifestError> + Send>(
        &self,
        of_part: impl Fn(T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        let results = Vec::from_iter((0..self.parts.count()).map(|_| OnceLock::new()));
        let fill = |(index, result): (usize, &OnceLock<R>)| -> Result<(), E> {
            let _ = result.set(of_part(self.part(index)?)?);
            Ok(())
        };
        results.par_iter().enumerate().map(fill).find_first(Result::is_err).transpose()?;
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }

    /// Visits the parts in order, while other threads read the next few.
    pub(crate) fn in_order(&self, mut visit: impl FnMut(T) -> Result<()> + Send) -> Result<()>
    where
        T: Send,
    {
        let (count, mut next) = (self.parts.count(), 0);
        let start = |index| self.parts.range(index).start;
        let mut ready = Vec::<Result<T>>::new();
        while next < count {
            let is_far =
                |&end: &usize| end - next == PARTS_AHEAD || start(end) - start(next) >= ROWS_AHEAD;
            let end = (next..count).find(is_far).unwrap_or(count);
            let (visited, read) = rayon::join(
                || ready.into_iter().try_for_each(|part| visit(part?)),
                || (next..end).into_par_iter().map(|index| self.part(index)).collect(),
            );
            visited?;
            (ready, next) = (read, end);
        }
        ready.into_iter().try_for_each(|part| visit(part?))
    }
}

impl<T> Clone for Parted<T> {
    fn clone(&self) -> Self {
        Self { parts: self.parts.clone(), read: Arc::clone(&self.read) }
    }
}

impl<T> fmt::Debug for Parted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parted").field("parts", &self.parts).finish_non_exhaustive()
    }
}
