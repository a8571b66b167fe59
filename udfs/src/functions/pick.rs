use std::collections::HashMap;
use std::sync::Mutex;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use lru::LruCache;
use rand::Rng;
use wavefeed_files::locked;

use crate::Fault;
use crate::function::{Arg, Args, Call, Draws, Function, Group, Param, Reads, Returns, Value};

/// The planner wraps a call in [`DECODE_ONCE`]. The choice itself reads no payload, so a cell's
/// key holds just the sound that its row drew.
pub(super) static PICK: Function = Function {
    name: "pick",
    group: Group::Read,
    doc: "The sound of a random row of a table, such as noise or a room. The table is one given with \
          `--table`, or `manifest` or `clips`. Decoded files are kept, up to 1 GiB; for more noise \
          than that, build it into a dataset, whose stored waveforms are read only where needed.",
    example: "pick('manifest', 'audio')",
    params: &[
        Param::text("table", "The table's name."),
        Param::text("column", "Its column of references or stored values.").or(Arg::Text("audio")),
    ],
    returns: Returns::Array(|args, context| Ok(context.choices.of(args)?.data_type().clone())),
    reads: Reads::Headers,
    draws: Draws::Always,
    run: pick,
    ..Function::TRANSFORM
};

pub(super) static DECODE_ONCE: Function = Function {
    name: "__decode_once",
    params: &[Param::sound("audio", "")],
    run: decode_once,
    ..Function::TRANSFORM
};

const KEPT_BYTES: usize = 1 << 30;

/// What `pick` chooses among, and what it has decoded.
#[derive(Debug)]
pub(crate) struct Choices {
    columns: Mutex<HashMap<(String, String), ArrayRef>>,
    decoded: Mutex<(LruCache<String, Buffer>, usize)>,
}

impl Default for Choices {
    fn default() -> Self {
        Self { columns: Mutex::default(), decoded: Mutex::new((LruCache::unbounded(), 0)) }
    }
}

impl Choices {
    pub(crate) fn set(&self, table: &str, column: &str, values: ArrayRef) {
        locked(&self.columns).insert((table.to_owned(), column.to_owned()), values);
    }

    fn of(&self, args: &Args<'_>) -> Result<ArrayRef, Fault> {
        let (table, column): (&str, &str) = (args.get("table"), args.get("column"));
        let values = locked(&self.columns).get(&(table.to_owned(), column.to_owned())).cloned();
        values.filter(|values| !values.is_empty()).ok_or_else(|| {
            Fault::invalid(format!(
                "the table {table} has no row with a value in `{column}` to pick"
            ))
        })
    }

    fn keep(&self, key: String, sound: Buffer) {
        let (cache, bytes) = &mut *locked(&self.decoded);
        *bytes += sound.len();
        *bytes -= cache.put(key, sound).map_or(0, |replaced| replaced.len());
        while *bytes > KEPT_BYTES
            && let Some((_, oldest)) = cache.pop_lru()
        {
            *bytes -= oldest.len();
        }
    }
}

fn pick<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let values = call.context.choices.of(call)?;
    Ok(Value::Array(values.slice(call.rng()?.random_range(0..values.len()), 1)))
}

fn decode_once<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let Some(audio) = call.audio("audio")? else {
        return Value::unchanged(call.tensor("audio")?, call.context.packs());
    };
    let (choices, key) = (&call.context.choices, format!("{audio:?}"));
    if let Some(sound) = locked(&choices.decoded).0.get(&key) {
        return Ok(Value::Sealed(sound.clone()));
    }
    let sound = Value::waveform(call.context.recordings.decode(audio)?)?;
    if let Value::Sealed(bytes) = &sound {
        choices.keep(key, bytes.clone());
    }
    Ok(sound)
}
