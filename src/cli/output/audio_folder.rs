//! Saves a query's waveforms as WAV files that are named after their rows.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use wavefeed_dsp::write_wav;
use wavefeed_export::FileNames;
use wavefeed_sql::LoadedTensor;

/// A folder to save waveforms in. No id or column name can produce a path outside it.
#[derive(Debug)]
pub(crate) struct AudioFolder {
    path: PathBuf,
    overwrite: bool,
    names: FileNames,
    files: usize,
}

impl AudioFolder {
    /// The folder is created on first use. Without `overwrite`, an existing file is an error.
    pub(crate) fn new(path: impl Into<PathBuf>, overwrite: bool) -> Self {
        Self { path: path.into(), overwrite, names: FileNames::default(), files: 0 }
    }

    /// How many files have been saved.
    pub(crate) fn files(&self) -> usize {
        self.files
    }

    /// Saves a row's waveform losslessly, and returns its path.
    pub(crate) fn save(
        &mut self,
        id: &str,
        column: Option<&str>,
        wave: &LoadedTensor,
    ) -> Result<PathBuf> {
        let path = self.path.join(self.names.next(id, column) + ".wav");
        self.files += 1;
        fs::create_dir_all(&self.path)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        match self.write(&path, wave) {
            Ok(()) => Ok(path),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                bail!(
                    "{} exists, and was left as it is; name another folder, or add --overwrite",
                    path.display()
                )
            }
            Err(cause) => bail!("cannot write {}: {cause}", path.display()),
        }
    }

    /// Always creates a new file, so that no symbolic link is followed.
    fn write(&self, path: &Path, wave: &LoadedTensor) -> io::Result<()> {
        if self.overwrite && path.symlink_metadata().is_ok() {
            fs::remove_file(path)?;
        }
        let file = BufWriter::new(File::create_new(path)?);
        write_wav(wave.signal(), wave.format.is_pcm(), file).inspect_err(|_| {
            // A partial file would look like a valid, shorter clip.
            let _ = fs::remove_file(path);
        })
    }
}
