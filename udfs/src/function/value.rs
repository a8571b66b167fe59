//! A kernel's result for one row, and the conversion of a batch of results to an array.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, UInt64Array, new_empty_array,
    new_null_array,
};
use arrow::buffer::Buffer;
use arrow::compute::concat;
use arrow::datatypes::DataType;
use wavefeed_dsp::Waveform;
use wavefeed_tensor::{
    AudioRef, AudioRefBuilder, Fault, Format, Packs, Payload, Tensor, TensorBuilder, filled, seal,
};

/// The result of one row's call.
#[derive(Debug)]
pub(crate) enum Value<'a> {
    Null,
    Number(f64),
    Integer(i64),
    Boolean(bool),
    Key(u64),
    Audio(AudioRef<'a>),
    /// A tensor in memory.
    Sealed(Buffer),
    /// A tensor that is still in its pack.
    Stored(Format, Payload),
    /// An array of one element.
    Array(ArrayRef),
}

impl Value<'_> {
    /// A waveform that has just been decoded.
    pub(crate) fn waveform(waveform: Waveform) -> Result<Self, Fault> {
        let format = Format::waveform(waveform.signal().frames(), waveform.channels, waveform.rate);
        Self::tensor(format, 0, waveform.samples)
    }

    /// A tensor of `f32` values in the shape of `format`. The last `padding` frames are padding.
    pub(crate) fn tensor(format: Format, padding: usize, values: Vec<f32>) -> Result<Self, Fault> {
        seal(&format.exact(), padding, values).map(Self::Sealed)
    }

    /// Returns a tensor or a slice unchanged. A stored tensor is not read.
    pub(crate) fn unchanged(tensor: Tensor<'_>, packs: &Packs) -> Result<Self, Fault> {
        match tensor.payload() {
            Some(payload) => Ok(Self::Stored(*tensor.format(), payload)),
            None => {
                let mut words = filled(tensor.format().values(), 0);
                tensor.read_words(packs, &mut words)?;
                seal(&tensor.format().exact(), tensor.padding(), words).map(Self::Sealed)
            }
        }
    }
}

/// Collects a batch of results into an array.
pub(super) fn into_array(values: Vec<Value<'_>>, data_type: &DataType) -> Result<ArrayRef, Fault> {
    macro_rules! gather {
        ($array:ty, $variant:path) => {{
            let each =
                values.iter().map(|value| if let $variant(x) = value { Some(*x) } else { None });
            Arc::new(each.collect::<$array>())
        }};
    }
    if values.is_empty() {
        return Ok(new_empty_array(data_type));
    }
    if values.iter().any(|value| matches!(value, Value::Array(_))) {
        let null = new_null_array(data_type, 1);
        let parts: Vec<&dyn Array> = values
            .iter()
            .map(|value| if let Value::Array(one) = value { one } else { &null }.as_ref())
            .collect();
        return concat(&parts).map_err(Fault::invalid);
    }
    Ok(match data_type {
        DataType::Float64 => gather!(Float64Array, Value::Number),
        DataType::Int64 => gather!(Int64Array, Value::Integer),
        DataType::UInt64 => gather!(UInt64Array, Value::Key),
        DataType::Boolean => gather!(BooleanArray, Value::Boolean),
        DataType::BinaryView => {
            let mut tensors = TensorBuilder::with_capacity(values.len());
            for value in values {
                match value {
                    Value::Sealed(tensor) => tensors.push_sealed(tensor)?,
                    Value::Stored(format, payload) => tensors.push_part(&format, &payload),
                    _ => tensors.push_null(),
                }
            }
            tensors.finish()
        }
        audio if AudioRef::is_type(audio) => {
            let mut references = AudioRefBuilder::default();
            for value in &values {
                references.push(if let Value::Audio(audio) = value { Some(audio) } else { None });
            }
            references.finish()
        }
        other => new_null_array(other, values.len()),
    })
}
