use arrow::array::{Array, ArrayRef, AsArray};
use rand::Rng;
use wavefeed_tensor::{Fault, Format, Tensor, seal_hashed};

use crate::function::{Arg, Call, Definition, Draws, Group, Param, Reads, Returns, Value};

pub(super) const TABLE: Param = Param::text("table", "The table's name.");
pub(super) const COLUMN: Param =
    Param::text("column", "Any of the table's columns.").or(Arg::Text("audio"));

/// The planner wraps each call in [`DECODE_ONCE`]. The pick itself reads no payload, so a cell's
/// key covers only the audio that its row picked.
pub(super) static PICK: Definition = Definition {
    name: "pick",
    group: Group::Read,
    doc: "A value from a random row of a table, such as noise or a room impulse response. The \
          table is either one given with `--table` or the query's own (`manifest` or `clips`). \
          From the query's own table, it picks a different row of the same split. Picks from one \
          table that share a `draw` give the same row, and \
          [share its condition](cutting.md#picking-by-a-condition). A reference is decoded, and up \
          to 1 GiB of decoded audio is cached. For more noise than that, build the noise into a \
          dataset, from which only the needed excerpts are read.",
    example: "pick('manifest', 'audio')",
    params: &[
        TABLE,
        COLUMN,
        Param::condition(
            "where",
            "Which rows may be picked, such as `picked.speaker <> speaker`. A name after `picked.` \
             is a column of the table, and any other is the current row's.",
        ),
    ],
    returns: Returns::Array(|args, context| {
        Ok(context.choices.of(args.get("table"), args.get("column"))?.data_type().clone())
    }),
    reads: Reads::Headers,
    draws: Draws::Always,
    run: pick,
    ..Definition::TRANSFORM
};

pub(super) static DECODE_ONCE: Definition = Definition {
    name: "__decode_once",
    params: &[Param::tensor_or_audio("audio", "")],
    run: decode_once,
    ..Definition::TRANSFORM
};

fn pick<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let values = call.context.choices.of(call.get("table"), call.get("column"))?;
    chosen(call, &values, call.rng()?.random_range(0..values.len()))
}

pub(super) fn chosen<'a>(
    call: &Call<'a>,
    values: &ArrayRef,
    row: usize,
) -> Result<Value<'a>, Fault> {
    // Slicing a tensor array would attach all of its buffers again for every row that picks.
    match values.as_binary_view_opt() {
        Some(tensors) => Value::unchanged(Tensor::parse(tensors.value(row))?, call.context.packs()),
        None => Ok(Value::Array(values.slice(row, 1))),
    }
}

fn decode_once<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let Some(audio) = call.audio("audio")? else {
        return Value::unchanged(call.tensor("audio")?, call.context.packs());
    };
    let (choices, key) = (&call.context.choices, format!("{audio:?}"));
    if let Some(waveform) = choices.decoded.get(&key) {
        return Ok(Value::Sealed(waveform));
    }
    let waveform = call.context.recordings.decode(audio)?;
    let format = Format::waveform(waveform.signal().frames(), waveform.channels, waveform.rate);
    let waveform = seal_hashed(&format, waveform.samples)?;
    choices.decoded.insert(key, waveform.clone());
    Ok(Value::Sealed(waveform))
}
