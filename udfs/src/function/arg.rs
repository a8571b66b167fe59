//! One argument of a call, and the Rust types that it can be read as.

use std::fmt;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use datafusion::scalar::ScalarValue;
use wavefeed_tensor::Tensor;

/// One argument, borrowed from its array or literal.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arg<'a> {
    Null,
    /// Any number, including integers.
    Number(f64),
    Boolean(bool),
    Text(&'a str),
    Tensor(&'a [u8]),
    /// A slice of a tensor's frames.
    Slice(&'a Tensor<'a>),
    /// A column of references or other structs, and the row.
    Audio(&'a dyn Array, usize),
    /// A column of lists, and the row.
    List(&'a dyn Array, usize),
    Key(u64),
    /// During planning: an argument whose value is not known until the query runs.
    Varying,
}

impl<'a> Arg<'a> {
    /// One row of an array that has been coerced to its parameter's type.
    pub(super) fn from_row(array: &'a dyn Array, row: usize) -> Self {
        match array.data_type() {
            _ if array.is_null(row) => Self::Null,
            DataType::Float64 => Self::Number(array.as_primitive::<Float64Type>().value(row)),
            DataType::Int64 => Self::Number(array.as_primitive::<Int64Type>().value(row) as f64),
            DataType::UInt64 => Self::Key(array.as_primitive::<UInt64Type>().value(row)),
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Utf8 => Self::Text(array.as_string::<i32>().value(row)),
            DataType::BinaryView => Self::Tensor(array.as_binary_view().value(row)),
            DataType::Struct(_) => Self::Audio(array, row),
            DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => {
                Self::List(array, row)
            }
            _ => Self::Null,
        }
    }

    /// A literal that has been coerced to its parameter's type, or a plain integer.
    pub(super) fn from_scalar(value: &'a ScalarValue) -> Self {
        match value {
            _ if value.is_null() => Self::Null,
            ScalarValue::Float64(Some(number)) => Self::Number(*number),
            ScalarValue::Int64(Some(number)) => Self::Number(*number as f64),
            ScalarValue::UInt64(Some(key)) => Self::Key(*key),
            ScalarValue::Boolean(Some(flag)) => Self::Boolean(*flag),
            ScalarValue::BinaryView(Some(bytes)) => Self::Tensor(bytes),
            ScalarValue::Struct(array) => Self::Audio(array.as_ref(), 0),
            ScalarValue::List(array) => Self::List(array.as_ref(), 0),
            ScalarValue::LargeList(array) => Self::List(array.as_ref(), 0),
            ScalarValue::FixedSizeList(array) => Self::List(array.as_ref(), 0),
            other => other.try_as_str().flatten().map_or(Self::Varying, Self::Text),
        }
    }
}

impl PartialEq for Arg<'_> {
    /// Only plain values compare equal.
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => false,
        }
    }
}

impl fmt::Display for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Boolean(flag) => write!(f, "{flag}"),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::Key(key) => write!(f, "{key}"),
            Self::Tensor(_) | Self::Slice(_) | Self::Audio(..) | Self::List(..) | Self::Varying => {
                f.write_str("…")
            }
        }
    }
}

/// A Rust type that an argument can be read as. Its range was checked against the parameter.
pub(crate) trait FromArg<'a>: Sized {
    fn from_arg(arg: Arg<'a>) -> Option<Self>;
}

macro_rules! numbers_from_args {
    ($($number:ty),*) => {$(
        impl FromArg<'_> for $number {
            fn from_arg(arg: Arg<'_>) -> Option<Self> {
                if let Arg::Number(number) = arg { Some(number as Self) } else { None }
            }
        }
    )*};
}

numbers_from_args!(f64, f32, i64, u32, usize);

impl FromArg<'_> for u64 {
    fn from_arg(arg: Arg<'_>) -> Option<Self> {
        if let Arg::Key(key) = arg { Some(key) } else { None }
    }
}

impl FromArg<'_> for bool {
    fn from_arg(arg: Arg<'_>) -> Option<Self> {
        if let Arg::Boolean(flag) = arg { Some(flag) } else { None }
    }
}

impl<'a> FromArg<'a> for &'a str {
    fn from_arg(arg: Arg<'a>) -> Option<Self> {
        if let Arg::Text(text) = arg { Some(text) } else { None }
    }
}
