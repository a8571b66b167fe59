use std::io;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Float32Type, Int32Type};
use wavefeed_files::Outage;
use wavefeed_tensor::{AudioRef, Fault, Format, seal};

use crate::function::{Arg, Call, Definition, Group, Nested, Param, Value, items, strict_cast};
use crate::npy::{self, Numbers};

pub(crate) static TO_TENSOR: Definition = Definition {
    name: "to_tensor",
    group: Group::Label,
    doc: "Makes a tensor of a list of numbers or of a `.npy` file, so that it is stored, cropped \
          and batched as features are. The axes are `[frames]`, `[frames, bins]` or `[frames, \
          bins, channels]`. Integers and booleans stay integers, of up to 32 bits, and other \
          numbers become `f32`. Without `rate`, the tensor has no time axis, like an embedding. \
          Floats with a `rate` and no `hop` are a waveform. A file is found and cached as an audio \
          file is: a build computes its cells again when its content changes.",
    example: "to_tensor([3, 3, 7], rate => 16000, hop => 320)",
    params: &[
        Param::nested("values", Nested::Numbers, "The numbers, with time as the first axis."),
        Param::integer("rate", 1, 768_000, "The sample rate that `hop` counts in.").optional(),
        Param::integer("hop", 1, 1 << 20, "Samples from one frame to the next.").optional(),
        Param::boolean("transpose", "Reverses the axes, for values that have time last.")
            .or(Arg::Boolean(false)),
    ],
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let mut numbers = match (call.list("values"), call.audio("values")?) {
        (Some(list), _) => flatten(list)?,
        (None, Some(file)) => load(call, &file)?,
        (None, None) => return Ok(Value::Null),
    };
    if call.get("transpose") {
        numbers = numbers.transposed().map_err(Fault::invalid)?;
    }
    let Numbers { shape, values } = numbers;
    let is_integer = values.data_type().is_integer() || *values.data_type() == DataType::Boolean;
    let format = Format::of_array(&shape, call.optional("rate"), call.optional("hop"), is_integer)?;
    if is_integer {
        let integers = strict_cast(&values, &DataType::Int32)
            .map_err(|_| Fault::invalid("an integer does not fit 32 bits; give floats"))?;
        let integers = integers.as_primitive::<Int32Type>().values().to_vec();
        return seal(&format, 0, integers).map(Value::Sealed);
    }
    let floats = strict_cast(&values, &DataType::Float32)?;
    Value::tensor(format, 0, floats.as_primitive::<Float32Type>().values().to_vec())
}

fn flatten(mut values: ArrayRef) -> Result<Numbers, Fault> {
    let mut shape = vec![values.len()];
    loop {
        if values.is_empty() || values.logical_null_count() > 0 {
            return Err(Fault::invalid("a list is empty or holds a null, and a tensor cannot"));
        }
        let lists: Vec<_> = (0..values.len()).map_while(|row| items(&values, row)).collect();
        let Some(length) = lists.first().map(|list| list.len()) else {
            return Ok(Numbers { shape, values });
        };
        if let Some(other) = lists.iter().find(|list| list.len() != length) {
            return Err(Fault::invalid(format!(
                "the inner lists must have one length, and have {length} and {}",
                other.len()
            )));
        }
        shape.push(length);
        values =
            concat(&Vec::from_iter(lists.iter().map(AsRef::as_ref))).map_err(Fault::invalid)?;
    }
}

fn load(call: &Call<'_>, file: &AudioRef<'_>) -> Result<Numbers, Fault> {
    let numbers = call.context.recordings.open_file(file)?.and_then(|opened| npy::read(&opened));
    numbers.map_err(|error| match Outage::of(&error) {
        Some(outage) => outage.into(),
        None if error.kind() == io::ErrorKind::NotFound => Fault::Missing(file.path.to_string()),
        None => Fault::invalid(format!("{file}: {error}")),
    })
}
