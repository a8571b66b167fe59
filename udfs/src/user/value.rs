//! The arguments and results of a user's function, and their conversion from and to Arrow.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, StringArray,
    StructArray,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type};
use wavefeed_tensor::{Fault, Format, Packs, Tensor, TensorBuilder, seal};

use super::signature::arrow_fields;
use super::{Chunks, Type};

/// One row's arguments.
#[derive(Clone, Debug)]
pub struct Row {
    /// A value for each parameter, in order.
    pub values: Vec<Value>,
    /// The seed for this row's random numbers, if the signature is random.
    pub seed: Option<u64>,
}

/// An argument or a result.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant is a value of the `Type` with its name")]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Tensor(TensorValue),
    /// The first argument of a function that [takes chunks](crate::Function::takes_chunks).
    Chunks(Chunks),
    List(Vec<Value>),
    /// The fields in the order of the signature.
    Struct(Vec<Value>),
}

/// A tensor with its values in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorValue {
    /// The values in row-major order.
    pub values: Elements,
    /// `[samples]` or `[samples, channels]` for a waveform, and otherwise `[frames]`,
    /// `[frames, bins]` or `[frames, bins, channels]`.
    pub shape: Vec<usize>,
    /// The audio's sample rate in Hz, or `None` if the first axis is not time.
    pub rate: Option<u32>,
    /// Samples from one frame to the next. Floats with a rate, and a hop of 1 or none, are a
    /// waveform.
    pub hop: Option<u32>,
}

/// The values of a tensor.
#[derive(Clone, Debug, PartialEq)]
pub enum Elements {
    /// Samples, features or an embedding.
    Floats(Vec<f32>),
    /// Tokens, which are stored exactly.
    Integers(Vec<i32>),
}

impl TensorValue {
    /// Reads a tensor that is in memory or in one of these packs.
    pub fn read(tensor: Tensor<'_>, packs: &Packs) -> Result<Self, Fault> {
        let format = tensor.format();
        let values = match format.is_integer() {
            true => Elements::Integers(tensor.integers(packs)?),
            false => Elements::Floats(tensor.values(packs)?.into_owned()),
        };
        let (rate, hop) = format.has_time().then_some((format.rate, format.hop)).unzip();
        Ok(Self { values, shape: format.shape(), rate, hop })
    }

    pub(crate) fn seal(self) -> Result<Buffer, Fault> {
        let Self { values, shape, rate, hop } = self;
        match values {
            Elements::Floats(values) => {
                let hop = hop.filter(|&hop| hop != 1 || rate.is_none() || shape.len() > 2);
                seal(&Format::of_array(&shape, rate, hop, false)?, 0, values)
            }
            Elements::Integers(values) => {
                seal(&Format::of_array(&shape, rate, hop, true)?, 0, values)
            }
        }
    }
}

impl Value {
    /// One row of an array that has been coerced to a parameter's type.
    pub(super) fn read(array: &dyn Array, row: usize, packs: &Packs) -> Result<Self, Fault> {
        Ok(match array.data_type() {
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int64 => Self::Integer(array.as_primitive::<Int64Type>().value(row)),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8 => Self::Text(array.as_string::<i32>().value(row).to_owned()),
            DataType::BinaryView => {
                let tensor = Tensor::parse(array.as_binary_view().value(row))?;
                Self::Tensor(TensorValue::read(tensor, packs)?)
            }
            DataType::List(_) => {
                let items = array.as_list::<i32>().value(row);
                let read = |item| Self::read(&items, item, packs);
                Self::List((0..items.len()).map(read).collect::<Result<_, _>>()?)
            }
            _ => Self::Null,
        })
    }
}

/// Collects results into an array, and refuses any that is not of the declared type.
pub(super) fn into_array(values: Vec<Value>, kind: &Type) -> Result<ArrayRef, Fault> {
    let nulls = NullBuffer::from_iter(values.iter().map(|value| !matches!(value, Value::Null)));
    macro_rules! unwrapped {
        ($variant:path) => {
            values.into_iter().map(|value| match value {
                $variant(inner) => Ok(Some(inner)),
                Value::Null => Ok(None),
                _ => Err(Fault::invalid(format!("it is not {kind}, as the signature says"))),
            })
        };
    }
    Ok(match kind {
        Type::Boolean => Arc::new(unwrapped!(Value::Boolean).collect::<Result<BooleanArray, _>>()?),
        Type::Integer => Arc::new(unwrapped!(Value::Integer).collect::<Result<Int64Array, _>>()?),
        Type::Float => Arc::new(unwrapped!(Value::Float).collect::<Result<Float64Array, _>>()?),
        Type::Text => Arc::new(unwrapped!(Value::Text).collect::<Result<StringArray, _>>()?),
        Type::Tensor => {
            let mut tensors = TensorBuilder::with_capacity(nulls.len());
            for tensor in unwrapped!(Value::Tensor) {
                match tensor? {
                    Some(tensor) => tensors.push_sealed(tensor.seal()?)?,
                    None => tensors.push_null(),
                }
            }
            tensors.finish()
        }
        Type::List(item) => {
            let lists = unwrapped!(Value::List).map(|list| list.map(Option::unwrap_or_default));
            let lists = lists.collect::<Result<Vec<_>, _>>()?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
            let items = into_array(lists.into_iter().flatten().collect(), item)?;
            let field = Arc::new(Field::new_list_field(item.data_type(), true));
            Arc::new(ListArray::new(field, offsets, items, Some(nulls)))
        }
        Type::Struct(fields) => {
            let mut columns = vec![Vec::new(); fields.len()];
            for row in unwrapped!(Value::Struct) {
                let row = row?.unwrap_or_else(|| vec![Value::Null; fields.len()]);
                if row.len() != fields.len() {
                    return Err(Fault::invalid(format!("it is not {kind}, as the signature says")));
                }
                columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
            }
            let arrays =
                columns.into_iter().zip(fields).map(|(it, (_, kind))| into_array(it, kind));
            let arrays = arrays.collect::<Result<_, _>>()?;
            let structs = StructArray::try_new(arrow_fields(fields), arrays, Some(nulls));
            Arc::new(structs.map_err(Fault::invalid)?)
        }
    })
}
