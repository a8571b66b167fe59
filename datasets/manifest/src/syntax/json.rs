//! Reads JSON objects: one per line, in an array, or keyed by id.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use itertools::Itertools;
use memchr::memchr_iter;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::text::{self, Block, Blocks, Head, TextFile};
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::table::{Kind, Table, TableBuilder};

const MAX_DEPTH: usize = 64;

/// An object's members in order. Values stay unparsed, so that a number keeps its spelling.
#[derive(Debug, Default)]
pub(crate) struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object in braces")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(8);
                while let Some((Key(key), value)) = map.next_entry()? {
                    members.push((key, value));
                }
                Ok(Object(members))
            }
        }

        deserializer.deserialize_map(Members)
    }
}

impl<'a> Object<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, Problem> {
        serde_json::from_str(text).map_err(|error| malformed(&error))
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), value.get()))
    }

    /// The JSON text of a member, unless it is missing or null.
    pub(crate) fn raw(&self, key: &str) -> Option<&'a str> {
        self.members().find(|&(name, value)| name == key && value != "null").map(|(_, value)| value)
    }

    pub(crate) fn get<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>, Problem> {
        let parse = |value| {
            serde_json::from_str(value).map_err(|error| format!("`{key}`: {}", reason(&error)))
        };
        self.raw(key).map(parse).transpose()
    }

    pub(crate) fn require<T: Deserialize<'a>>(&self, key: &str) -> Result<T, Problem> {
        self.get(key)?.ok_or_else(|| format!("`{key}` is missing"))
    }

    /// A member as text, whatever its type.
    pub(crate) fn text(&self, key: &str) -> Result<Cow<'a, str>, Problem> {
        Ok(cell(self.raw(key).ok_or_else(|| format!("`{key}` is missing"))?)?.0)
    }
}

/// Sets a cell to a JSON value.
pub(crate) fn set(builder: &mut TableBuilder, name: &str, value: &str) -> Result<(), Problem> {
    if value == "null" {
        return builder.declare(name).map(drop);
    }
    let (text, kind) = cell(value)?;
    builder.set(name, &text, kind)
}

/// The text and kind of a well-formed JSON value.
fn cell(value: &str) -> Result<(Cow<'_, str>, Kind), Problem> {
    Ok(match value.as_bytes() {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
            (value[1..value.len() - 1].into(), Kind::Text)
        }
        [b'"', ..] => {
            let text: String = serde_json::from_str(value).map_err(|error| malformed(&error))?;
            (text.into(), Kind::Text)
        }
        [b'{' | b'[', ..] if depth(value) > MAX_DEPTH => {
            return Err(format!("a value is nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        [b'{' | b'[', ..] => (value.into(), Kind::Nested),
        [b't' | b'f', ..] => (value.into(), Kind::Boolean),
        _ => (value.into(), Kind::Number),
    })
}

/// The bytes outside strings, with their positions.
fn unquoted(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut inside, mut escaped) = (false, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        inside ^= byte == b'"' && !escaped;
        escaped = inside && !escaped && byte == b'\\';
        !inside
    })
}

fn depth(value: &str) -> usize {
    let depths = unquoted(value).scan(0usize, |depth, (_, byte)| {
        match byte {
            b'{' | b'[' => *depth += 1,
            b'}' | b']' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// Replaces the `NaN` and `Infinity` that Python writes, which JSON lacks.
pub(crate) fn replace_non_finite(text: &str) -> Cow<'_, str> {
    const WORDS: [(&str, &str); 2] = [("NaN", "null"), ("Infinity", "1e999")];
    if !(text.contains("NaN") || text.contains("Infinity")) {
        return text.into();
    }
    let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, _) in unquoted(text).filter(|(_, byte)| b"NI".contains(byte)) {
        let found = WORDS.iter().find(|(word, _)| text[at..].starts_with(word));
        if let Some((word, replacement)) = found.filter(|_| at >= copied) {
            out.extend([&text[copied..at], replacement]);
            copied = at + word.len();
        }
    }
    (out + &text[copied..]).into()
}

/// The parser's message without its position, which is not relative to the start of the file.
fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
    reason.chars().take(200).collect()
}

fn malformed(error: &serde_json::Error) -> Problem {
    format!("not valid JSON ({} at column {}); correct or remove it", reason(error), error.column())
}

/// The first object of a text, or of the array in it.
pub(crate) fn first_object(text: &str) -> Option<Object<'_>> {
    let text = text.trim_start();
    serde_json::Deserializer::from_str(text.strip_prefix('[').unwrap_or(text))
        .into_iter()
        .next()?
        .ok()
}

/// Whether the file is JSON Lines, and so can be streamed.
pub(crate) fn is_json_lines(path: &Path, head: &Head) -> bool {
    head.line(0).starts_with('{')
        && match head.lines().nth(1) {
            Some((_, second)) => second.starts_with('{'),
            None => is_named_lines(path) || !starts_keyed(head.text()),
        }
}

/// Only its name tells a single line whose values are objects from records that are keyed by id.
fn is_named_lines(path: &Path) -> bool {
    let name = crate::paths::plain_name(path);
    name.ends_with(".jsonl") || name.ends_with(".ndjson")
}

/// Whether a possibly truncated text starts an object whose first value is an object.
pub(crate) fn starts_keyed(text: &str) -> bool {
    let Some(text) = text.trim_start().strip_prefix('{') else { return false };
    let mut keys = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let value =
        keys.next().and_then(|_| text.get(keys.byte_offset()..)?.trim_start().strip_prefix(':'));
    value.is_some_and(|value| value.trim_start().starts_with('{'))
}

/// Whether an object maps ids to records, as SpeechBrain's do, rather than being a record.
pub(crate) fn is_keyed(object: &Object<'_>) -> bool {
    object.members().all(|(key, value)| value.starts_with('{') && key != "audio")
}

/// A record, the line it starts on, and its key if the file is one object of records.
pub(crate) struct Record<'a> {
    pub(crate) line: usize,
    pub(crate) key: Option<&'a str>,
    pub(crate) object: Object<'a>,
}

impl Record<'_> {
    /// Starts the record's row. The id is the record's key, unless the record has an `id`.
    pub(crate) fn start_row(&self, builder: &mut TableBuilder) -> Result<(), Problem> {
        builder.start_row(self.line)?;
        let id = self.key.filter(|_| self.object.raw("id").is_none());
        id.map_or(Ok(()), |id| builder.set_text("id", id))
    }
}

/// Visits the records of a file in order.
pub(crate) fn records(
    path: impl Into<TextFile>,
    mut visit: impl FnMut(Record<'_>) -> Result<(), Problem>,
) -> Result<()> {
    let path = &path.into();
    if is_json_lines(path, &Head::of(path)?) {
        return Blocks::of(path)?.try_for_each(|block| block_records(path, &block?, &mut visit));
    }
    let text = text::document(path)?;
    let text = replace_non_finite(&text);
    let (mut line, mut counted) = (1, 0);
    let mut visit = |key: Option<&str>, value: &str| {
        let at = value.as_ptr().addr() - text.as_ptr().addr();
        line += memchr_iter(b'\n', &text.as_bytes()[counted..at]).count();
        counted = at;
        let visited = Object::parse(value).and_then(|object| visit(Record { line, key, object }));
        visited.map_err(|problem| ManifestError::at_line(path, line, problem))
    };
    for value in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
        let value = value
            .map_err(|error| ManifestError::at_line(path, error.line(), malformed(&error)))?
            .get();
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value) {
            items.into_iter().try_for_each(|item| visit(None, item.get()))?;
        } else if let Some(keyed) = Object::parse(value).ok().filter(is_keyed) {
            keyed.members().try_for_each(|(key, record)| visit(Some(key), record))?;
        } else {
            visit(None, value)?;
        }
    }
    Ok(())
}

fn block_records(
    path: &Path,
    block: &Block,
    visit: &mut impl FnMut(Record<'_>) -> Result<(), Problem>,
) -> Result<()> {
    for (line, text) in block.lines().filter(|(_, text)| !text.trim_start().is_empty()) {
        let mut visit = |object: Object<'_>| visit(Record { line, key: None, object });
        let visited = match Object::parse(text) {
            Ok(object) => visit(object),
            Err(_) => match Object::parse(&replace_non_finite(text)) {
                Ok(object) => visit(object),
                Err(problem) => Err(format!("{problem}: {}", quoted(text))),
            },
        };
        visited.map_err(|problem| ManifestError::at_line(path, line, problem))?;
    }
    Ok(())
}

/// Reads a row for each record and a column for each key. JSON Lines are parsed in parallel.
pub(crate) fn read(path: impl Into<TextFile>) -> Result<Table> {
    fn add(builder: &mut TableBuilder, record: &Record<'_>) -> Result<(), Problem> {
        record.start_row(builder)?;
        record.object.members().try_for_each(|(key, value)| set(builder, key, value))
    }

    let (path, mut builder) = (&path.into(), TableBuilder::default());
    if !is_json_lines(path, &Head::of(path)?) {
        records(path, |record| add(&mut builder, &record))?;
        return builder.finish(path);
    }
    let parse = |block: Result<Block>| {
        let mut builder = TableBuilder::default();
        block_records(path, &block?, &mut |record| add(&mut builder, &record))?;
        Ok(builder)
    };
    let mut append = |parsed: Vec<Result<TableBuilder>>| {
        parsed.into_iter().try_for_each(|later| {
            builder.append(later?).map_err(|problem| ManifestError::in_file(path, problem))
        })
    };
    let mut parsed = Vec::new();
    for blocks in &Blocks::of(path)?.chunks(8 * rayon::current_num_threads().min(16)) {
        // Stop at the first error: the reader must not be used after it has failed.
        let blocks = blocks.take_while_inclusive(Result::is_ok).collect_vec();
        let has_failed = blocks.last().is_some_and(Result::is_err);
        let (appended, next) =
            rayon::join(|| append(parsed), || blocks.into_par_iter().map(parse).collect());
        parsed = appended.map(|()| next)?;
        if has_failed {
            break;
        }
    }
    append(parsed)?;
    builder.finish(path)
}
