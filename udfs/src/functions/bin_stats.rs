use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, ListArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Field, Float32Type};
use wavefeed_dsp::{merge_moments, moments};
use wavefeed_tensor::Fault;

use crate::function::{Call, Definition, Group, Merge, Param, Returns, Value};

pub(super) static BIN_STATS: Definition = Definition {
    name: "bin_stats",
    group: Group::Aggregate,
    doc: "The mean and the standard deviation of each bin over all frames of all rows, as \
          `{frames, mean, std}` for `cmvn`. It uses the population variance, and leaves out the \
          padding that the query's `crop` or `pad` added. With several channels, the lists have a \
          value for each channel of the first bin, then of the second, and so on.",
    example: "bin_stats(log_mel(mono(decode_audio(audio)))) OVER ()",
    params: &[Param::tensor("x", "Features, or a waveform.")],
    returns: Returns::SUMMARY,
    run,
    ..Definition::TRANSFORM
};

pub(super) static MERGE: Merge = Merge { of: &BIN_STATS, add, finish };

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let x = call.tensor("x")?;
    let (frames, width) = (x.unpadded_frames(), x.format().frame_values());
    if frames == 0 {
        return Ok(Value::Null);
    }
    let moments = moments(&call.load(x)?.values[..frames * width], width);
    match moments.iter().all(|moment| moment.is_finite()) {
        true => Ok(Value::summary(&moments)),
        false => Err(Fault::invalid("a value is not finite, and would spoil the statistics")),
    }
}

fn add(total: &mut [f64], row: &[f64]) -> Result<(), Fault> {
    if total.len() != row.len() {
        return Err(Fault::invalid(format!(
            "the rows have {} and {} values in a frame; give them the same bins and channels, or GROUP BY channels(x)",
            total.len() / 2,
            row.len() / 2
        )));
    }
    merge_moments(total, row);
    Ok(())
}

fn finish(total: &[f64]) -> ArrayRef {
    let (&frames, moments) = total.split_first().unwrap_or((&0.0, &[]));
    let (means, squares) = moments.split_at(moments.len() / 2);
    let list = |values: Vec<f64>| -> ArrayRef {
        let values = values.into_iter().map(|value| Some(value as f32));
        Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>([Some(values)]))
    };
    let columns: [(_, ArrayRef); 3] = [
        ("frames", Arc::new(Int64Array::from(vec![frames as i64]))),
        ("mean", list(means.to_vec())),
        ("std", list(squares.iter().map(|squares| (squares / frames).sqrt()).collect())),
    ];
    let fields = columns.iter().map(|(name, it)| Field::new(*name, it.data_type().clone(), true));
    let (fields, nulls) = (fields.collect(), total.is_empty().then(|| NullBuffer::new_null(1)));
    Arc::new(StructArray::new(fields, columns.map(|(_, column)| column).into(), nulls))
}
