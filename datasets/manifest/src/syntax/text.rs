//! Reads text files, gzipped or not, line by line.

use std::borrow::Cow;
use std::io::Read;
use std::mem;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;
use memchr::{memchr, memchr_iter, memrchr};

pub(crate) use super::text_file::{TextFile, unpacked};
use crate::error::{ManifestError, Problem, Result};

/// The maximum line length. A Lhotse cut of a long meeting with word times takes a few megabytes.
pub(crate) const MAX_LINE: usize = 32 << 20;

/// The maximum size of a file that must be parsed whole.
pub(crate) const MAX_DOCUMENT: u64 = 1 << 30;

const BLOCK: u64 = 256 << 10;

/// Transcodes to UTF-8 if there is a byte-order mark; other bytes pass through unvalidated.
pub(crate) fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

fn read_up_to(limit: u64, path: &TextFile) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoded(unpacked(path)?)
        .take(limit)
        .read_to_end(&mut bytes)
        .map_err(ManifestError::io(path))?;
    Ok(bytes)
}

fn to_text(bytes: Vec<u8>, path: &Path, first_line: usize) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = first_line + memchr_iter(b'\n', valid).count();
        ManifestError::at_line(path, line, "this is not UTF-8 text; save the file as UTF-8")
    })
}

/// The start of a file, for format detection.
pub(crate) struct Head(String);

impl Head {
    pub(crate) fn of(path: impl Into<TextFile>) -> Result<Self> {
        let text = String::from_utf8_lossy(&read_up_to(BLOCK, &path.into())?).into_owned();
        Ok(Self(if text.contains('\n') { text } else { text.replace('\r', "\n") }))
    }

    /// Like [`Self::of`], but `None` for a file that is missing or damaged.
    pub(crate) fn if_readable(path: impl Into<TextFile>) -> Result<Option<Self>> {
        match Self::of(path) {
            Err(ManifestError::Io { .. }) => Ok(None),
            head => head.map(Some),
        }
    }

    /// The lines that are not blank, with their numbers. The last may be cut short.
    pub(crate) fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        numbered(&self.0, 1).filter(|(_, line)| !line.trim().is_empty())
    }

    /// The non-blank line at `index`, trimmed; empty if there are too few lines.
    pub(crate) fn line(&self, index: usize) -> &str {
        self.lines().nth(index).map_or("", |(_, line)| line.trim())
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }
}

/// Reads a whole file as text.
pub(crate) fn document(path: impl Into<TextFile>) -> Result<String> {
    let path = &path.into();
    let bytes = read_up_to(MAX_DOCUMENT + 1, path)?;
    if bytes.len() as u64 > MAX_DOCUMENT {
        let problem = "it is past the limit of 1 GiB for a file that is parsed whole; write one record per line";
        return Err(ManifestError::in_file(path, problem));
    }
    to_text(bytes, path, 1)
}

/// Reads a file that describes one recording.
pub(crate) fn small_document(path: &TextFile) -> Result<String> {
    let bytes = read_up_to(MAX_LINE as u64 + 1, path)?;
    if bytes.len() > MAX_LINE {
        return Err(ManifestError::in_file(path, "it is past the limit of 32 MiB for a sidecar"));
    }
    to_text(bytes, path, 1)
}

/// The text with a line feed for every line ending.
pub(crate) fn with_line_feeds(text: &str) -> Cow<'_, str> {
    match text.contains('\r') {
        true => text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").into(),
        false => text.into(),
    }
}

/// The lines of a text, trimmed and joined by spaces.
pub(crate) fn one_line(text: &str) -> String {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).join(" ")
}

fn numbered(text: &str, first: usize) -> impl Iterator<Item = (usize, &str)> {
    // Files joined by `cat` have byte-order marks inside.
    (first..)
        .zip(text.lines().map(|line| line.trim_start_matches('\u{feff}').trim_end_matches('\r')))
}

/// A run of complete lines from a file.
pub(crate) struct Block {
    first_line: usize,
    text: String,
}

impl Block {
    pub(crate) fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        numbered(&self.text, self.first_line)
    }
}

/// Reads a file in blocks, so that it never has to fit in memory.
pub(crate) struct Blocks {
    path: TextFile,
    reader: Box<dyn Read>,
    pending: Vec<u8>,
    line: usize,
    /// Whether lines end in a bare CR, as detected from the first block. Otherwise CR is text.
    ends_in_cr: Option<bool>,
}

impl Blocks {
    pub(crate) fn of(path: impl Into<TextFile>) -> Result<Self> {
        let path = path.into();
        let reader = Box::new(decoded(unpacked(&path)?));
        Ok(Self { path, reader, pending: Vec::new(), line: 1, ends_in_cr: None })
    }

    fn read(&mut self) -> Result<Option<Block>> {
        let end = loop {
            let old = self.pending.len();
            self.pending.reserve(BLOCK as usize);
            let read = self.reader.by_ref().take(BLOCK).read_to_end(&mut self.pending);
            if read.map_err(ManifestError::io(&self.path))? == 0 {
                break old;
            }
            let new = &mut self.pending[old..];
            if *self.ends_in_cr.get_or_insert_with(|| !new.contains(&b'\n') && new.contains(&b'\r'))
            {
                new.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            }
            if old + memchr(b'\n', new).unwrap_or(new.len()) > MAX_LINE {
                let problem = "the line is longer than the limit of 32 MiB; is this a manifest?";
                return Err(ManifestError::at_line(&self.path, self.line, problem));
            }
            if let Some(last) = memrchr(b'\n', new) {
                break old + last + 1;
            }
        };
        let rest = self.pending.split_off(end);
        let (bytes, first_line) = (mem::replace(&mut self.pending, rest), self.line);
        self.line += memchr_iter(b'\n', &bytes).count();
        let text = to_text(bytes, &self.path, first_line)?;
        Ok((end > 0).then_some(Block { first_line, text }))
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Visits every line, blank or not, with its number.
pub(crate) fn all_lines(
    path: impl Into<TextFile>,
    mut visit: impl FnMut(usize, &str) -> Result<(), Problem>,
) -> Result<()> {
    let path = &path.into();
    for block in Blocks::of(path)? {
        for (number, line) in block?.lines() {
            visit(number, line).map_err(|problem| ManifestError::at_line(path, number, problem))?;
        }
    }
    Ok(())
}

/// Visits the lines that are not blank, trimmed, with their numbers.
pub(crate) fn lines(
    path: impl Into<TextFile>,
    mut visit: impl FnMut(usize, &str) -> Result<(), Problem>,
) -> Result<()> {
    all_lines(path, |number, line| match line.trim() {
        "" => Ok(()),
        line => visit(number, line),
    })
}

/// A line's first word and the rest of it.
pub(crate) fn first_word(line: &str) -> (&str, &str) {
    line.split_once([' ', '\t']).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}
