//! Saves a query's waveforms as WAV files that are named after their rows.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use wavefeed_dsp::write_wav;
use wavefeed_sql::LoadedTensor;

/// The longest id or column name in a file name. Both, with a number and `.wav`, fit in 255 bytes.
const MAX_PART_BYTES: usize = 110;

const AUDIO_SUFFIXES: &[&str] = &[".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".sph"];

/// A folder to save waveforms in. No id or column name can produce a path outside it.
#[derive(Debug)]
pub(crate) struct AudioFolder {
    path: PathBuf,
    overwrite: bool,
    /// The names used so far, in lower case because some file systems ignore case.
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl AudioFolder {
    /// The folder is created on first use. Without `overwrite`, an existing file is an error.
    pub(crate) fn new(path: impl Into<PathBuf>, overwrite: bool) -> Self {
        Self { path: path.into(), overwrite, taken: HashSet::new(), repeats: HashMap::new() }
    }

    /// How many files have been saved.
    pub(crate) fn files(&self) -> usize {
        self.taken.len()
    }

    /// Saves a row's waveform losslessly, and returns its path.
    pub(crate) fn save(
        &mut self,
        id: &str,
        column: Option<&str>,
        wave: &LoadedTensor,
    ) -> Result<PathBuf> {
        let id = AUDIO_SUFFIXES.iter().find_map(|suffix| id.strip_suffix(suffix)).unwrap_or(id);
        let parts: Vec<_> = [id].into_iter().chain(column).map(sanitised).collect();
        let name = self.unused(&parts.join("."));
        let path = self.path.join(name + ".wav");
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

    fn unused(&mut self, stem: &str) -> String {
        let repeats = self.repeats.entry(stem.to_lowercase()).or_default();
        loop {
            *repeats += 1;
            let name = if *repeats == 1 { stem.to_owned() } else { format!("{stem}-{repeats}") };
            if self.taken.insert(name.to_lowercase()) {
                return name;
            }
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

/// Makes text safe as part of a file name: no separator, no shell or control character, and no
/// leading dot or dash. Long text keeps its end, because that is where paths differ.
fn sanitised(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.@+".contains(c);
    let plain = text.replace(|c| !is_plain(c), "_");
    let end = &plain[plain.ceil_char_boundary(plain.len().saturating_sub(MAX_PART_BYTES))..];
    match end.trim_start_matches(['.', '-', '_']) {
        "" => "_".into(),
        name => name.into(),
    }
}
