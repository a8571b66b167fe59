//! The folder that an export fills, and what all its formats need to know.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use arrow::datatypes::SchemaRef;
use wavefeed_store::Progress;

use crate::array::Array;
use crate::clip::Clip;
use crate::columns::{Column, Columns};
use crate::sound::Sound;

/// Tools and file systems slow down in a folder of millions of files.
const ROWS_IN_A_FOLDER: usize = 1000;

pub(crate) struct Output<'a> {
    /// Where the files are written.
    pub(crate) folder: PathBuf,
    /// The absolute path that the folder will have.
    pub(crate) destination: &'a str,
    pub(crate) schema: SchemaRef,
    pub(crate) columns: Columns,
    pub(crate) shard_bytes: u64,
    pub(crate) progress: &'a Progress,
}

impl Output<'_> {
    /// Creates a file that must not exist yet, and the folders above it.
    pub(crate) fn create(&self, path: &str) -> io::Result<BufWriter<File>> {
        let path = self.folder.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path).map(BufWriter::new)
    }

    pub(crate) fn write(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.create(path)?;
        file.write_all(bytes)?;
        file.flush()
    }

    /// Writes a sound as a file of its own, and returns its path in the folder.
    pub(crate) fn save_sound(
        &self,
        clip: &Clip,
        column: &Column,
        sound: &Sound,
    ) -> io::Result<String> {
        self.save("audio", clip, &self.sound_suffix(column, sound), &sound.bytes)
    }

    /// What follows a row's name in the name of a sound's file: `flac`, or `clean.flac` if the
    /// rows have several sounds.
    pub(crate) fn sound_suffix(&self, column: &Column, sound: &Sound) -> String {
        match self.columns.sounds.len() {
            1 => sound.codec.suffix().to_owned(),
            _ => format!("{}.{}", column.label, sound.codec.suffix()),
        }
    }

    /// Writes an array as a file of its own, and returns its path in the folder.
    pub(crate) fn save_array(
        &self,
        clip: &Clip,
        column: &Column,
        suffix: &str,
        bytes: &[u8],
    ) -> io::Result<String> {
        self.save("arrays", clip, &format!("{}.{suffix}", column.label), bytes)
    }

    fn save(&self, kind: &str, clip: &Clip, suffix: &str, bytes: &[u8]) -> io::Result<String> {
        let path = format!("{kind}/{:04}/{}.{suffix}", clip.number / ROWS_IN_A_FOLDER, clip.name);
        self.write(&path, bytes).map(|()| path)
    }

    /// The absolute path that a file will have once the export is whole.
    pub(crate) fn absolute(&self, path: &str) -> String {
        format!("{}/{path}", self.destination)
    }

    /// A row's sounds that are not null.
    pub(crate) fn sounds<'a>(
        &'a self,
        clip: &'a Clip,
    ) -> impl Iterator<Item = (&'a Column, &'a Sound)> {
        present(&self.columns.sounds, &clip.sounds)
    }

    /// A row's arrays that are not null.
    pub(crate) fn arrays<'a>(
        &'a self,
        clip: &'a Clip,
    ) -> impl Iterator<Item = (&'a Column, &'a Array)> {
        present(&self.columns.arrays, &clip.arrays)
    }
}

fn present<'a, T>(
    columns: &'a [Column],
    values: &'a [Option<T>],
) -> impl Iterator<Item = (&'a Column, &'a T)> {
    columns.iter().zip(values).filter_map(|(column, value)| Some((column, value.as_ref()?)))
}
