use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Param, Reads, Returns, Value};

pub(super) static TO_LIST: Definition = Definition {
    name: "to_list",
    group: Group::Measure,
    doc: "The values as nested lists: time first, then bins for features, then channels if there \
          are several. Every row of a column has the same depth, which is `axes` or else the depth \
          of the first row.",
    example: "to_list(crop(mono(decode_audio(audio)), 4))",
    params: &[
        Param::tensor("x", "A waveform or features."),
        Param::integer(
            "axes",
            1,
            3,
            "The nesting depth. For a mono value, one extra level adds a channel axis of length 1.",
        )
        .optional(),
    ],
    returns: Returns::Array(|args, _| {
        let axes =
            args.optional("axes").ok_or_else(|| Fault::invalid("give `axes` as a plain number"))?;
        Ok((0..axes).fold(DataType::Float32, |item, _: usize| DataType::new_list(item, true)))
    }),
    run,
    ..Definition::TRANSFORM
};

/// The planner evaluates this on the first row, because a list's depth is part of its SQL type.
pub(super) static AXES: Definition = Definition {
    name: "__axes",
    params: &[Param::tensor("x", "")],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| Ok(Value::Integer(call.tensor("x")?.format().shape().len() as i64)),
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (x, axes): (_, usize) = (call.tensor("x")?, call.get("axes"));
    let (format, mut shape) = (x.format(), x.format().shape());
    if format.channels == 1 && shape.len() + 1 == axes {
        shape.push(1);
    }
    if shape.len() != axes || format.values() > i32::MAX as usize {
        return Err(Fault::invalid(format!(
            "{format} does not fit a list {axes} deep; call mono on it, or give axes => {}",
            shape.len()
        )));
    }
    let mut list: ArrayRef = Arc::new(Float32Array::from(x.owned_values(call.context.packs())?));
    for &length in shape.iter().rev() {
        let item = Arc::new(Field::new_list_field(list.data_type().clone(), true));
        let offsets = OffsetBuffer::from_repeated_length(length, list.len() / length);
        list = Arc::new(ListArray::new(item, offsets, list, None));
    }
    Ok(Value::Array(list))
}
