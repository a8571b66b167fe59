//! Reads and writes Lance's tag files directly, because Lance's tag API needs hard links and an
//! intact newest version.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wavefeed_files::{self as files, Entry};

use crate::error::{At, Result, StoreError};
use crate::store::list;
use crate::{Snapshot, Store, manifests};

const FOLDER: &str = "_refs/tags";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tag {
    branch: Option<String>,
    version: u64,
    manifest_size: u64,
}

impl Store {
    /// The version that each tag names.
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let read = |file: &Entry| {
            let Some(name) = file.name().strip_suffix(".json") else { return Ok(None) };
            let tag: Tag = match files::read(&file.path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                bytes => serde_json::from_slice(&bytes.at(&file.path)?).map_err(|_| {
                    refused(name, format!("its file is damaged; remove {}", file.path.display()))
                })?,
            };
            Ok(tag.branch.is_none().then(|| (name.to_owned(), tag.version)))
        };
        let tags = files::concurrently(&list(&self.root.join(FOLDER))?, self.is_remote(), read);
        tags.into_iter().filter_map(Result::transpose).collect()
    }

    /// Removes a tag. Its version stays until `gc`.
    pub fn untag(&self, tag: &str) -> Result<()> {
        if !self.tags()?.contains_key(tag) {
            return Err(StoreError::NoSuchVersion { path: self.root.clone(), name: tag.into() });
        }
        files::remove(&self.tag_path(tag)).at(&self.tag_path(tag))
    }

    fn tag_path(&self, tag: &str) -> PathBuf {
        self.root.join(FOLDER).join(format!("{tag}.json"))
    }
}

impl Snapshot {
    /// Tags this version, which protects it from `gc`. A tag is never moved: remove it first.
    pub fn tag(&self, tag: &str) -> Result<()> {
        let (store, version) = (self.store(), self.version());
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let is_valid = tag.split('.').all(|part| !part.is_empty() && part.chars().all(plain));
        let path = store.tag_path(tag);
        // Asked before the listing, so that the same tag from another process is in that listing.
        let has_file = is_valid && files::kind(&path).at(&path)?.is_some();
        let why = match store.tags()?.get(tag) {
            Some(&tagged) if tagged == version => return Ok(()),
            Some(tagged) => format!("it names version {tagged}; remove it first with --delete"),
            None if tag.parse::<u64>().is_ok() => {
                "it would read as a version's number; add a letter".into()
            }
            None if !is_valid || tag.ends_with(".lock") => {
                "use letters, digits, hyphens and underscores, with single dots between them and no .lock at the end".into()
            }
            // On a disk that ignores letter case, as a Mac's does, `Best` would replace `best`.
            None if has_file => {
                "a tag in another letter case, or on a Lance branch, has its file; choose another name".into()
            }
            None => {
                let manifest = manifests::path(&store.root, version);
                let manifest_size = files::info(&manifest).at(&manifest)?.size;
                let json = serde_json::to_vec(&Tag { branch: None, version, manifest_size });
                return files::write_durably(&path, &json.map_err(io::Error::from).at(&path)?).at(&path);
            }
        };
        Err(refused(tag, why))
    }
}

fn refused(tag: &str, why: String) -> StoreError {
    StoreError::Tag { tag: tag.to_owned(), why }
}
