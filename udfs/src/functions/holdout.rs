use wavefeed_tensor::Fault;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::function::{Arg, Call, Definition, Group, Param, Reads, Returns, Value};

pub(super) static HOLDOUT: Definition = Definition {
    name: "holdout",
    group: Group::Split,
    doc: "True for a given fraction of keys. The result depends only on the arguments, not on the \
          seed or on other rows, so a clip stays in its split as the corpus grows. The keys of a \
          smaller fraction are a subset of those of a larger one. With the speaker as the key, no \
          speaker is in both splits. If paths may be absolute, get the key from `split_key`.",
    example: "CASE WHEN holdout(id, 0.1) THEN 'valid' ELSE 'train' END",
    params: &[
        Param::label("key", "Rows with the same key get the same result."),
        Param::number("fraction", 0.0, 1.0, "The fraction of keys to hold out."),
        Param::label("salt", "A different salt gives an independent split.").or(Arg::Text("")),
    ],
    returns: Returns::Boolean,
    reads: Reads::Headers,
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (key, salt): (&str, &str) = (call.get("key"), call.get("salt"));
    let hash = xxh3_64_with_seed(key.as_bytes(), xxh3_64(salt.as_bytes()));
    let quantile = (hash >> 11) as f64 / (1u64 << 53) as f64;
    Ok(Value::Boolean(quantile < call.get("fraction")))
}
