//! Arrow arrays in parts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, StringArray};
use wavefeed_spool::Shelved;

use super::{Column, Parted, Parts};
use crate::error::{ManifestError, Result};
use crate::strings::repeated;

pub(crate) type Texts = Parted<StringArray>;
pub(crate) type Numbers = Parted<Float64Array>;

/// An array whose type may or may not be known when compiling.
pub(crate) trait Values: Array + Clone + 'static {
    fn into_any(self) -> ArrayRef {
        Arc::new(self)
    }

    /// The array that [`Self::into_any`] was called on.
    fn from_any(any: ArrayRef) -> Self;
}

impl Values for ArrayRef {
    fn into_any(self) -> ArrayRef {
        self
    }

    fn from_any(any: ArrayRef) -> Self {
        any
    }
}

impl Values for StringArray {
    fn from_any(any: ArrayRef) -> Self {
        any.as_string().clone()
    }
}

impl Values for Float64Array {
    fn from_any(any: ArrayRef) -> Self {
        any.as_primitive().clone()
    }
}

impl Values for BooleanArray {
    fn from_any(any: ArrayRef) -> Self {
        any.as_boolean().clone()
    }
}

impl<T: 'static> Parted<T> {
    /// Converts all parts now, in parallel, and shelves the results.
    pub(crate) fn store<A: Values>(
        &self,
        convert: impl Fn(T) -> Result<A> + Sync,
    ) -> Result<Parted<A>> {
        let shelved = self.gather(|part| Ok(Shelved::new(convert(part)?.into_any())?))?;
        Ok(Parted::of_shelved(&self.parts, shelved))
    }

    /// Like [`Self::store`], but gives up as soon as one part cannot be converted.
    pub(crate) fn store_if_all<A: Values>(
        &self,
        convert: impl Fn(T) -> Option<A> + Sync,
    ) -> Result<Option<Parted<A>>> {
        let shelve = |part| {
            let values = convert(part).ok_or(None::<ManifestError>)?;
            Shelved::new(values.into_any()).map_err(|error| Some(error.into()))
        };
        match self.gather_until(shelve) {
            Ok(shelved) => Ok(Some(Parted::of_shelved(&self.parts, shelved))),
            Err(error) => error.map_or(Ok(None), Err),
        }
    }

    /// Like [`Self::store`], for a conversion that depends on the earlier rows.
    pub(crate) fn store_in_order<A: Values>(
        &self,
        mut convert: impl FnMut(T) -> Result<A> + Send,
    ) -> Result<Parted<A>>
    where
        T: Send,
    {
        let mut shelved = Vec::new();
        self.in_order(|part| {
            shelved.push(Shelved::new(convert(part)?.into_any())?);
            Ok(())
        })?;
        Ok(Parted::of_shelved(&self.parts, shelved))
    }
}

impl<A: Values> Parted<A> {
    pub(crate) fn of_shelved(parts: &Parts, shelved: Vec<Shelved>) -> Self {
        Self::new(parts, move |index| Ok(A::from_any(shelved[index].get()?)))
    }

    /// Slices of an array that stays in memory.
    pub(crate) fn of_whole(parts: &Parts, whole: A) -> Self {
        parts.ranges().map(move |rows| A::from_any(Array::slice(&whole, rows.start, rows.len())))
    }

    /// Reads all rows into memory, for a format that is read whole.
    pub(crate) fn whole(&self) -> Result<A>
    where
        Column: From<Self>,
    {
        Column::from(self.clone()).whole().map(A::from_any)
    }

    /// Whether any row is not null.
    pub(crate) fn has_values(&self) -> Result<bool> {
        self.any(|part| part.logical_null_count() < part.len())
    }

    /// The rows that are null.
    pub(crate) fn null_rows(&self) -> super::rows::Rows {
        self.with_first_rows().map(|(first, part)| match part.logical_nulls() {
            Some(valid) => (!valid.inner()).set_indices().map(|row| first + row).collect(),
            None => Vec::new(),
        })
    }
}

impl Texts {
    pub(crate) fn nulls(parts: &Parts) -> Self {
        parts.ranges().map(|rows| StringArray::new_null(rows.len()))
    }

    /// The same value in every row.
    pub(crate) fn repeated(parts: &Parts, value: &str) -> Self {
        let value = value.to_owned();
        parts.ranges().try_map(move |rows| Ok(repeated(&value, rows.len())?))
    }

    pub(crate) fn get(&self, row: usize) -> Result<Option<String>> {
        let (part, row) = self.at(row)?;
        Ok(part.is_valid(row).then(|| part.value(row).to_owned()))
    }

    /// The first value that meets a condition.
    pub(crate) fn find(&self, holds: impl Fn(&str) -> bool + Sync) -> Result<Option<String>> {
        self.find_map(|part| part.iter().flatten().find(|text| holds(text)).map(str::to_owned))
    }

    /// Whether any value meets a condition.
    pub(crate) fn has(&self, holds: impl Fn(&str) -> bool + Sync) -> Result<bool> {
        Ok(self.find(holds)?.is_some())
    }
}

impl Numbers {
    pub(crate) fn nulls(parts: &Parts) -> Self {
        parts.ranges().map(|rows| Float64Array::new_null(rows.len()))
    }

    pub(crate) fn get(&self, row: usize) -> Result<Option<f64>> {
        let (part, row) = self.at(row)?;
        Ok(part.is_valid(row).then(|| part.value(row)))
    }

    /// The number in a row that is not null.
    pub(crate) fn value(&self, row: usize) -> Result<f64> {
        self.at(row).map(|(part, row)| part.value(row))
    }

    /// The first row whose number meets a condition.
    pub(crate) fn position(&self, holds: fn(f64) -> bool) -> Result<Option<usize>> {
        self.rows_where(move |part, row| part.is_valid(row) && holds(part.value(row))).first()
    }

    /// Each row's number, and its number in `other`, made into one.
    pub(crate) fn combine(
        &self,
        other: &Self,
        combine: fn(Option<f64>, Option<f64>) -> Option<f64>,
    ) -> Self {
        let both = self.zip(other);
        both.map(move |(own, other)| own.iter().zip(&other).map(|(a, b)| combine(a, b)).collect())
    }
}
