//! A table builder for readers that construct each row's audio reference themselves.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use wavefeed_tensor::{AudioRef, AudioRefBuilder, Extension};

use super::{Table, TableBuilder, channel_files, references, times};
use crate::error::{Problem, Result};
use crate::{ReadContext, paths};

/// Builds a table of clips. Paths stay as the source wrote them until [`Self::finish`].
#[derive(Debug, Default)]
pub(crate) struct ClipTableBuilder {
    builder: TableBuilder,
    audio: AudioRefBuilder,
    rows: usize,
    /// Kept apart from the references until their paths are resolved.
    extensions: Vec<(usize, Extension)>,
    /// The rows that are members of an archive, and their names.
    members: HashMap<usize, String>,
}

impl ClipTableBuilder {
    /// Starts a row, and returns the builder so that the caller can set its other fields.
    pub(crate) fn push(
        &mut self,
        line: usize,
        id: &str,
        audio: &AudioRef<'_>,
    ) -> Result<&mut TableBuilder, Problem> {
        self.builder.start_row(line)?;
        self.builder.set_text("id", id)?;
        self.builder.set_text("path", &audio.path.replace('\\', "/"))?;
        for (name, seconds) in [("start", audio.start), ("duration", audio.duration)] {
            seconds.into_iter().try_for_each(|seconds| self.builder.set_seconds(name, seconds))?;
        }
        self.audio.push(Some(audio));
        if audio.extension.is_composite() {
            self.extensions.push((self.rows, audio.extension.clone()));
        }
        self.members.extend(audio.member.map(|name| (self.rows, name.to_owned())));
        self.rows += 1;
        Ok(&mut self.builder)
    }

    /// Resolves the paths, and returns the table for the file at `path`.
    pub(crate) fn finish(self, path: &Path, context: &mut ReadContext) -> Result<Table> {
        let mut table = self.builder.finish(path)?;
        let Some(written) = table.get("path").map(|paths| paths.as_string().clone()) else {
            return Ok(table);
        };
        let candidates = context.candidates(&table.base);
        context.choose_base(&mut table, &written, candidates)?;
        let absolute = Arc::new(paths::resolve(&table.base, &written)?);
        table.set("audio", references::with(&self.audio.finish(), "path", absolute)?);
        channel_files::attach(&mut table, self.extensions)?;
        if !self.members.is_empty() {
            let name = |(row, path)| self.members.get(&row).map(String::as_str).or(path);
            table.set_text("path", written.iter().enumerate().map(name).collect::<StringArray>());
        }
        times::times_to_seconds(&mut table)?;
        Ok(table)
    }
}
