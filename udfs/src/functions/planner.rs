//! Conversions that the planner wraps around the user's arguments.

use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::function::{Definition, Param, Reads, Returns, Value};

/// Turns a path into a reference before a build, so that its cell is keyed by content.
pub(super) static AUDIO_FILE: Definition = Definition {
    name: "__audio_file",
    params: &[Param::audio("path", "")],
    returns: Returns::Audio,
    reads: Reads::Headers,
    run: |call| Ok(call.audio("path")?.map_or(Value::Null, Value::Audio)),
    ..Definition::TRANSFORM
};

/// The per-row key that seeds all of the row's random draws.
pub(super) static ROW_KEY: Definition = Definition {
    name: "__row_key",
    params: &[Param::label("id", ""), Param::key("seed")],
    returns: Returns::Array(|_, _| Ok(DataType::UInt64)),
    reads: Reads::Headers,
    run: |call| {
        Ok(Value::Key(xxh3_64_with_seed(call.get::<&str>("id").as_bytes(), call.get("seed"))))
    },
    ..Definition::TRANSFORM
};
