use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::Buffer;
use lru::LruCache;
use rand::Rng;
use wavefeed_files::locked;

use super::OwnRows;
use crate::function::{Arg, Args, Call, Draws, Function, Group, Param, Reads, Returns, Value};
use crate::{Fault, Tensor};

pub(super) const TABLE: Param = Param::text("table", "The table's name.");
pub(super) const COLUMN: Param =
    Param::text("column", "Its column of references or stored values.").or(Arg::Text("audio"));

/// The planner wraps a call in [`DECODE_ONCE`]. The choice itself reads no payload, so a cell's
/// key holds just the sound that its row drew.
pub(super) static PICK: Function = Function {
    name: "pick",
    group: Group::Read,
    doc: "The sound of a random row of a table, such as noise or a room. The table is one given with \
          `--table`, or the query's own, `manifest` or `clips`, where it is another row of the same \
          split. Decoded files are kept, up to 1 GiB; for more noise \
          than that, build it into a dataset, whose stored waveforms are read only where needed.",
    example: "pick('manifest', 'audio')",
    params: &[TABLE, COLUMN],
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
    columns: Mutex<BTreeMap<(String, String), ArrayRef>>,
    own: Mutex<BTreeMap<(String, u64), Arc<OwnRows>>>,
    decoded: Mutex<(LruCache<String, Buffer>, usize)>,
}

impl Default for Choices {
    fn default() -> Self {
        Self {
            columns: Mutex::default(),
            own: Mutex::default(),
            decoded: Mutex::new((LruCache::unbounded(), 0)),
        }
    }
}

impl Choices {
    pub(crate) fn set(&self, table: &str, column: &str, values: ArrayRef) {
        locked(&self.columns).insert((table.to_owned(), column.to_owned()), values);
    }

    pub(crate) fn set_own(&self, column: &str, key: u64, rows: OwnRows) {
        locked(&self.own).insert((column.to_owned(), key), Arc::new(rows));
    }

    pub(crate) fn arrays(&self) -> Vec<ArrayRef> {
        let mut arrays: Vec<_> = locked(&self.columns).values().cloned().collect();
        arrays.extend(locked(&self.own).values().map(|rows| rows.groups()));
        arrays
    }

    pub(super) fn own(&self, column: &str, key: u64) -> Option<Arc<OwnRows>> {
        locked(&self.own).get(&(column.to_owned(), key)).cloned()
    }

    pub(crate) fn of(&self, args: &Args<'_>) -> Result<ArrayRef, Fault> {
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
    chosen(call, &values, call.rng()?.random_range(0..values.len()))
}

pub(super) fn chosen<'a>(
    call: &Call<'a>,
    values: &ArrayRef,
    row: usize,
) -> Result<Value<'a>, Fault> {
    // A slice of tensors would bring all the array's buffers, once for each row that picks.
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
    if let Some(sound) = locked(&choices.decoded).0.get(&key) {
        return Ok(Value::Sealed(sound.clone()));
    }
    let sound = Value::waveform(call.context.recordings.decode(audio)?)?;
    if let Value::Sealed(bytes) = &sound {
        choices.keep(key, bytes.clone());
    }
    Ok(sound)
}
