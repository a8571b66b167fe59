//! Arguments that are lists or structs.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use wavefeed_tensor::{Fault, TENSOR};

use super::{Arg, Call};

/// The lists or structs that a parameter accepts. Kernels take them as they are, without a cast.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Nested {
    /// A list of numbers, or of such lists. A path stands for the numbers in its file.
    Numbers,
    /// A flat list of numbers.
    Seconds,
    /// A list of labels.
    Classes,
    /// A list of structs with times.
    Turns,
    /// A struct as `bin_stats` returns.
    Stats,
}

impl Nested {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Numbers => "a list of numbers, or the path of a .npy file",
            Self::Seconds => "a list of numbers",
            Self::Classes => "a list of text or numbers",
            Self::Turns => "a list of structs with `start`, and `duration` or `end`",
            Self::Stats => "a struct with the lists `mean` and `std`",
        }
    }

    pub(super) fn accepts(self, given: &DataType) -> bool {
        match (self, item_type(given)) {
            (Self::Stats, _) => ["mean", "std"].into_iter().all(|name| {
                field_type(given, name).and_then(item_type).is_some_and(DataType::is_numeric)
            }),
            (_, None) => false,
            (_, Some(DataType::Null)) => true,
            (Self::Numbers, Some(item)) => {
                item.is_numeric() || *item == DataType::Boolean || self.accepts(item)
            }
            (Self::Seconds, Some(item)) => item.is_numeric(),
            (Self::Classes, Some(item)) => !item.is_nested() && *item != TENSOR,
            (Self::Turns, Some(item)) => {
                let has = |name| field_type(item, name).is_some_and(DataType::is_numeric);
                has("start") && (has("duration") || has("end"))
            }
        }
    }
}

fn item_type(list: &DataType) -> Option<&DataType> {
    match list {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

fn field_type<'a>(parent: &'a DataType, name: &str) -> Option<&'a DataType> {
    let DataType::Struct(fields) = parent else { return None };
    fields.find(name).map(|(_, field)| field.data_type())
}

/// The items of one row of a list column. `None` if the row is null or no list.
pub(crate) fn items(lists: &dyn Array, row: usize) -> Option<ArrayRef> {
    match lists.data_type() {
        _ if lists.is_null(row) => None,
        DataType::List(_) => Some(lists.as_list::<i32>().value(row)),
        DataType::LargeList(_) => Some(lists.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => Some(lists.as_fixed_size_list().value(row)),
        _ => None,
    }
}

/// A cast that fails where a value does not fit, and so never makes a null.
pub(crate) fn strict_cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef, Fault> {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(Fault::invalid)
}

/// The position of each label in a list of classes.
#[derive(Debug)]
pub(crate) struct Classes {
    /// The length of the list. A null in it keeps a position that no label has.
    pub(crate) count: usize,
    indices: HashMap<String, usize>,
}

impl Classes {
    fn new(labels: &dyn Array) -> Result<Self, Fault> {
        let (labels, mut indices) = (strict_cast(labels, &DataType::Utf8)?, HashMap::new());
        for (index, label) in labels.as_string::<i32>().iter().enumerate() {
            if let Some(label) = label
                && indices.insert(label.to_owned(), index).is_some()
            {
                return Err(Fault::invalid(format!("`classes` lists '{label}' twice")));
            }
        }
        Ok(Self { count: labels.len(), indices })
    }

    pub(crate) fn index(&self, label: &str) -> Result<usize, Fault> {
        self.indices.get(label).copied().ok_or_else(|| {
            Fault::invalid(format!(
                "'{label}' is not in `classes`; add it at the end, or leave it out with WHERE"
            ))
        })
    }
}

impl Call<'_> {
    /// The items of an argument that is a list.
    pub(crate) fn list(&self, name: &str) -> Option<ArrayRef> {
        let Arg::List(lists, row) = self.given(name) else { return None };
        items(lists, row)
    }

    /// The items of a list in an argument that is a struct.
    pub(crate) fn list_field(&self, name: &str, field: &str) -> Option<ArrayRef> {
        let Arg::Audio(structs, row) = self.given(name) else { return None };
        items(structs.as_struct_opt()?.column_by_name(field)?, row)
    }

    /// The argument `classes`. A constant list is indexed once for all the rows of a batch.
    pub(crate) fn classes(&self) -> Result<Option<Arc<Classes>>, Fault> {
        if let Some(known) = self.constant_classes.get() {
            return Ok(Some(Arc::clone(known)));
        }
        let Some(labels) = self.list("classes") else { return Ok(None) };
        let classes = Arc::new(Classes::new(&labels)?);
        if matches!(self.given("classes"), Arg::List(lists, _) if lists.len() == 1) {
            self.constant_classes.get_or_init(|| Arc::clone(&classes));
        }
        Ok(Some(classes))
    }
}
