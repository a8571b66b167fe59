//! The rows that a build had to leave out.

use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;

pub(crate) const FOLDER: &str = "rejects";

/// A row that could not be built.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reject {
    /// The row's id.
    pub id: String,
    /// Its audio file, if it has one.
    pub path: Option<String>,
    /// What went wrong.
    pub reason: String,
}

/// The table `rejects`.
pub fn rejects_table(rejects: &[Reject]) -> Result<RecordBatch> {
    let column = |field: fn(&Reject) -> Option<&String>| {
        Arc::new(rejects.iter().map(field).collect::<StringArray>()) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("id", column(|reject| Some(&reject.id)), true),
        ("path", column(|reject| reject.path.as_ref()), true),
        ("reason", column(|reject| Some(&reject.reason)), true),
    ])?)
}

/// The name and bytes of the file that lists these rejects. Equal lists have equal names.
pub(crate) fn encode(rejects: &[Reject]) -> io::Result<(String, Vec<u8>)> {
    let mut bytes = Vec::new();
    for reject in rejects {
        serde_json::to_writer(&mut bytes, reject)?;
        bytes.push(b'\n');
    }
    Ok((format!("{:032x}.jsonl", xxh3_128(&bytes)), bytes))
}

/// Decodes a file of rejects; `None` if it is damaged.
pub(crate) fn decode(bytes: &[u8]) -> Option<Vec<Reject>> {
    serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>().ok()
}
