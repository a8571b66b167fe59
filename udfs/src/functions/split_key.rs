use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::DataType;
use wavefeed_files::Outage;
use wavefeed_tensor::{AudioRef, Fault};

use crate::audio::excerpt_digest;
use crate::function::{Call, Definition, Group, Param, Reads, Returns, Value};

pub(super) static SPLIT_KEY: Definition = Definition {
    name: "split_key",
    group: Group::Split,
    doc: "A key for `holdout` that identifies a recording wherever its corpus is mounted. A \
          relative path, or a name inside a tar or Parquet file, is used as the key. For any other \
          path, the key is the file name plus a hash of the file's size and 16 KiB of its content. \
          Different files with the same name therefore get different keys, and so does a file \
          whose content is rewritten. All segments of a recording share a key.",
    example: "holdout(split_key(path, audio), 0.1)",
    params: &[
        Param::label("path", "The path as the source gives it."),
        Param::audio("audio", "The reference that was made from `path`."),
    ],
    returns: Returns::Array(|_, _| Ok(DataType::Utf8)),
    reads: Reads::Headers,
    run,
    ..Definition::TRANSFORM
};

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let path: &str = call.get("path");
    let Some(audio) = call.audio("audio")? else { return Ok(Value::Null) };
    let text = |key: String| Ok(Value::Array(Arc::new(StringArray::from(vec![key]))));
    if is_portable(path, &audio) {
        return text(path.to_owned());
    }
    match excerpt_digest(&audio) {
        Ok(digest) => text(format!("{}#{digest:032x}", path.rsplit('/').next().unwrap_or(path))),
        Err(cause) if let Some(outage) = Outage::of(&cause) => Err(outage.into()),
        // Reading the header records the file as unreadable, which rejects its rows.
        Err(_) if call.context.recordings.format(&audio)?.is_none() => Ok(Value::Null),
        Err(cause) => Err(Fault::invalid(format!("cannot read {audio}: {cause}"))),
    }
}

/// Whether a path identifies a single recording, relative to the corpus.
fn is_portable(path: &str, audio: &AudioRef<'_>) -> bool {
    let leaves_corpus =
        ["/", "~/", "../"].iter().any(|start| path.starts_with(start)) || path.contains("://");
    // All recordings in a Kaldi archive or a zip file have the same path.
    audio.member.is_some() || !leaves_corpus && audio.offset.is_none()
}
