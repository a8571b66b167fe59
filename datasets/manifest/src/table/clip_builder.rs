//! A table builder for readers that construct each row's audio reference themselves.

use std::path::Path;

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use wavefeed_spool::Shelved;
use wavefeed_tensor::{AudioColumn, AudioRef, AudioRefBuilder, Extension};

use super::{Table, TableBuilder, builder, channel_files, references, times};
use crate::error::{Problem, Result};
use crate::parted::{Column, Parted};
use crate::{ReadContext, paths};

/// Builds a table of clips. Paths stay as the source wrote them until [`Self::finish`].
#[derive(Debug, Default)]
pub(crate) struct ClipTableBuilder {
    builder: TableBuilder,
    /// The references of the finished parts and of the open one, without their own paths.
    parts: Vec<Shelved>,
    audio: AudioRefBuilder,
    has_extensions: bool,
    /// Whether any row is a member of an archive.
    has_members: bool,
}

impl ClipTableBuilder {
    /// Starts a row, and returns the builder so that the caller can set its other fields.
    pub(crate) fn push(
        &mut self,
        line: usize,
        id: &str,
        audio: &AudioRef<'_>,
    ) -> Result<&mut TableBuilder, Problem> {
        if self.builder.is_part_full() {
            self.end_part().map_err(builder::problem)?;
        }
        self.builder.start_row(line)?;
        self.builder.set_text("id", id)?;
        self.builder.set_text("path", &audio.path.replace('\\', "/"))?;
        for (name, seconds) in [("start", audio.start), ("duration", audio.duration)] {
            seconds.into_iter().try_for_each(|seconds| self.builder.set_seconds(name, seconds))?;
        }
        self.audio.push(Some(&AudioRef { path: "".into(), ..audio.clone() }));
        self.has_extensions |= audio.extension.is_composite();
        self.has_members |= audio.member.is_some();
        Ok(&mut self.builder)
    }

    fn end_part(&mut self) -> Result<(), ArrowError> {
        self.parts.push(Shelved::new(std::mem::take(&mut self.audio).finish())?);
        Ok(())
    }

    /// Resolves the paths, and returns the table for the file at `path`.
    pub(crate) fn finish(mut self, path: &Path, context: &mut ReadContext) -> Result<Table> {
        self.end_part()?;
        let mut table = self.builder.finish(path)?;
        let Some(written) = table.get("path").and_then(Column::texts) else { return Ok(table) };
        let candidates = context.candidates(&table.base);
        context.choose_base(&mut table, &written, candidates)?;
        let audio = references::column(Parted::of_shelved(&table.parts, self.parts));
        let absolute = paths::resolve_all(&table.base, &written)?;
        table.set("audio", references::with(&audio, "path", absolute));
        channel_files::attach(&mut table, self.has_extensions.then(|| audio.map(extensions)))?;
        let members = audio.field("member").and_then(|members| members.texts());
        if let Some(members) = members.filter(|_| self.has_members) {
            table.set("path", members);
            table.fill("path", written)?;
        }
        times::times_to_seconds(&mut table)?;
        Ok(table)
    }
}

fn extensions(references: ArrayRef) -> Vec<(usize, Extension)> {
    let column = AudioColumn::new(&references);
    let all = (0..references.len()).filter_map(|row| Some((row, column?.get(row)?.extension)));
    all.filter(|(_, extension)| extension.is_composite()).collect()
}
