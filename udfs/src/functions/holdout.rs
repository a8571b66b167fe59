use wavefeed_tensor::Fault;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::function::{Arg, Call, Function, Group, Param, Reads, Returns, Value};

pub(super) static HOLDOUT: Function = Function {
    name: "holdout",
    group: Group::Split,
    doc: "True for a share of keys. It depends on its arguments alone, not on the seed or on other \
          rows, so a clip keeps its side as the corpus grows; smaller fractions nest in larger ones. \
          With a speaker as the key, no speaker is on both sides. Where paths may be absolute, \
          take the key from `split_key`.",
    example: "CASE WHEN holdout(id, 0.1) THEN 'valid' ELSE 'train' END",
    params: &[
        Param::label("key", "What must stay on one side."),
        Param::number("fraction", 0.0, 1.0, "The share of keys."),
        Param::label("salt", "Another salt gives an unrelated split.").or(Arg::Text("")),
    ],
    returns: Returns::Boolean,
    reads: Reads::Headers,
    run,
    ..Function::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (key, salt): (&str, &str) = (call.get("key"), call.get("salt"));
    let hash = xxh3_64_with_seed(key.as_bytes(), xxh3_64(salt.as_bytes()));
    let place = (hash >> 11) as f64 / (1u64 << 53) as f64;
    Ok(Value::Boolean(place < call.get("fraction")))
}
