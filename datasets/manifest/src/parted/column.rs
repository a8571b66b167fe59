//! A column of any type.

use std::ops::Deref;

use arrow::array::{ArrayRef, AsArray, new_empty_array, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::{Numbers, Parted, Parts, Texts, Values};
use crate::error::Result;

/// Arrays of one type, one for each part of a table.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    data_type: DataType,
    values: Parted<ArrayRef>,
    /// Fields of a struct that can be read without computing its other fields. Later ones count.
    fields: Vec<(&'static str, Self)>,
}

impl Column {
    pub(crate) fn new(data_type: DataType, values: Parted<ArrayRef>) -> Self {
        Self { data_type, values, fields: Vec::new() }
    }

    pub(crate) fn nulls(parts: &Parts, data_type: DataType) -> Self {
        let own = data_type.clone();
        Self::new(data_type, parts.ranges().map(move |rows| new_null_array(&own, rows.len())))
    }

    /// Shelves an array that has a value for each row of the parts.
    pub(crate) fn shelved(parts: &Parts, whole: ArrayRef) -> Result<Self> {
        Ok(Self::new(whole.data_type().clone(), Parted::of_whole(parts, whole).store(Ok)?))
    }

    pub(crate) fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The column as text, if that is its type.
    pub(crate) fn texts(&self) -> Option<Texts> {
        (self.data_type == DataType::Utf8).then(|| self.map(Values::from_any))
    }

    /// The column as `Float64`, if that is its type.
    pub(crate) fn numbers(&self) -> Option<Numbers> {
        (self.data_type == DataType::Float64).then(|| self.map(Values::from_any))
    }

    /// A column of any numeric type as `Float64`.
    pub(crate) fn to_numbers(&self) -> Numbers {
        self.cast(DataType::Float64).map(Values::from_any)
    }

    pub(crate) fn cast(&self, data_type: DataType) -> Self {
        if data_type == self.data_type {
            return self.clone();
        }
        Self::new(data_type.clone(), self.try_map(move |part| Ok(cast(&part, &data_type)?)))
    }

    /// A field, if this is a column of structs that have it.
    pub(crate) fn field(&self, name: &str) -> Option<Self> {
        if let Some((_, known)) = self.fields.iter().rfind(|(known, _)| *known == name) {
            return Some(known.clone());
        }
        let DataType::Struct(fields) = &self.data_type else { return None };
        let (index, field) = fields.find(name)?;
        let values = self.map(move |part| part.as_struct().column(index).clone());
        Some(Self::new(field.data_type().clone(), values))
    }

    /// These structs after one field was set to `field`, which gave `values`.
    pub(crate) fn with_field(
        &self,
        name: &'static str,
        field: Self,
        values: Parted<ArrayRef>,
    ) -> Self {
        let fields = self.fields.iter().cloned().chain([(name, field)]).collect();
        Self { data_type: self.data_type.clone(), values, fields }
    }

    /// Reads all rows into memory, for a format that is read whole.
    pub(crate) fn whole(&self) -> Result<ArrayRef> {
        let parts: Vec<_> = self.iter().try_collect()?;
        Ok(match parts.is_empty() {
            true => new_empty_array(&self.data_type),
            false => concat(&parts.iter().map(AsRef::as_ref).collect_vec())?,
        })
    }
}

impl Deref for Column {
    type Target = Parted<ArrayRef>;

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}

impl From<Texts> for Column {
    fn from(texts: Texts) -> Self {
        Self::new(DataType::Utf8, texts.map(Values::into_any))
    }
}

impl From<Numbers> for Column {
    fn from(numbers: Numbers) -> Self {
        Self::new(DataType::Float64, numbers.map(Values::into_any))
    }
}
