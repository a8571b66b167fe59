//! Reads a run's safetensors file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3Default;

use super::Traced;
use crate::error::at;
use crate::{Error, Result};

/// The name of the exported weights in a run's folder.
pub(crate) const WEIGHTS: &str = "model.safetensors";

/// The file is read once, so that its hash is that of the loaded weights even if training goes on.
pub(super) struct Weights {
    pub(super) path: PathBuf,
    pub(super) bytes: Vec<u8>,
    pub(super) metadata: BTreeMap<String, String>,
    /// Where the tensors' values start.
    values: usize,
}

#[derive(Deserialize)]
struct Header {
    #[serde(default, rename = "__metadata__")]
    metadata: BTreeMap<String, String>,
}

impl Weights {
    /// Reads the file of a run's folder, or that file itself.
    pub(super) fn read(run: &Path) -> Result<Self> {
        let path = if run.is_file() { run.to_owned() } else { run.join(WEIGHTS) };
        if !path.exists() {
            let problem = format!(
                "there is no {WEIGHTS} here; give the local folder that `wavefeed train -o` wrote"
            );
            return Err(Error::Run { folder: run.into(), problem });
        }
        let bytes = fs::read(&path).map_err(at(&path))?;
        let header = bytes.split_first_chunk().and_then(|(length, rest)| {
            let text = rest.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
            Some((serde_json::from_slice::<Header>(text).ok()?, length.len() + text.len()))
        });
        let Some((Header { metadata }, values)) = header else {
            let problem = "it is damaged, or is not a safetensors file".into();
            return Err(Error::Run { folder: path, problem });
        };
        Ok(Self { path, bytes, metadata, values })
    }

    /// A hash of the tensors' values and of these texts.
    pub(super) fn hash(&self, texts: &[&str]) -> String {
        let mut hasher = Xxh3Default::new();
        hasher.update(&self.bytes[self.values..]);
        texts.iter().for_each(|text| hasher.update(text.as_bytes()));
        format!("{:032x}", hasher.digest128())
    }
}

/// Whether a run's exported weights have the record that makes them a function.
pub(crate) fn has_record(run: &Path) -> bool {
    let traced = Weights::read(run).ok().and_then(|weights| Traced::among(&weights.metadata));
    traced.is_some_and(|traced| traced.0.is_ok())
}
