//! One file that a build's rows refer to, and what is known of its content.

use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use wavefeed_files::{self as files, Copies, FileInfo, Outage, UnlessOutage};
use wavefeed_store::{Member, hash_content, stamp};
use wavefeed_tensor::{AudioRef, Deflated};
use wavefeed_udfs::Selection;

use super::Content;

/// A file, or a member of an archive.
#[derive(Debug)]
pub struct AudioFile {
    /// The path of the file, or of the archive that holds it.
    pub path: PathBuf,
    pub(super) member: Member,
    deflated: Option<Deflated>,
    pub(super) selection: Selection,
    /// How many references name it.
    pub(super) uses: u32,
    /// How many of those are in rows that have been run.
    pub(super) finished_uses: AtomicU32,
    /// `None` if the file does not exist.
    pub(super) info: Option<FileInfo>,
    /// Read on first use. `None` if the file cannot be read.
    pub(super) content: OnceLock<Result<Option<Content>, Outage>>,
    /// A cached hash whose entry does not name the decoder.
    pub(super) cached_hash: Option<u128>,
}

/// An audio file's size, revision and hash, which the driver sends so that a worker can skip them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileIdentity {
    pub(super) size_and_revision: Option<(u64, u64)>,
    pub(super) content: Option<Content>,
    pub(super) cached_hash: Option<u128>,
}

impl AudioFile {
    pub(super) fn new(audio: &AudioRef<'_>) -> Self {
        Self {
            path: PathBuf::from(&*audio.path),
            member: audio.offset.zip(audio.size),
            deflated: audio.extension.deflated,
            selection: Selection::of(audio),
            uses: 0,
            finished_uses: AtomicU32::new(0),
            info: None,
            content: OnceLock::new(),
            cached_hash: None,
        }
    }

    /// Whether the file's hash is known without reading the file.
    pub(crate) fn is_hashed(&self) -> bool {
        self.content.get().is_some()
    }

    /// The size in bytes, or `None` if the file does not exist.
    pub(crate) fn size(&self) -> Option<u64> {
        self.info.map(|file| self.member.map_or(file.size, |(_, size)| size))
    }

    pub(crate) fn uses(&self) -> u32 {
        self.uses
    }

    pub(crate) fn known_hash(&self) -> Option<u128> {
        self.known_content().map(|content| content.hash)
    }

    /// The hash and the decoder, unless the file is unread or unreadable.
    pub fn known_content(&self) -> Option<Content> {
        *self.content.get()?.as_ref().ok()?
    }

    /// What the driver sends to a worker about this file.
    pub fn known(&self) -> FileIdentity {
        FileIdentity {
            size_and_revision: self.info.map(|info| (info.size, info.revision)),
            content: self.known_content(),
            cached_hash: self.cached_hash,
        }
    }

    pub(super) fn is_touched(&self) -> Result<bool, Outage> {
        let revision = |info: FileInfo| info.revision;
        Ok(files::info(&self.path).ok_unless_outage()?.map(revision) != self.info.map(revision))
    }

    pub(super) fn assume(&mut self, content: Option<Content>) {
        self.content = content.map_or_else(OnceLock::new, |content| Ok(Some(content)).into());
    }

    pub(super) fn stamp(&self) -> Option<u128> {
        stamp(&self.path, self.member, self.info.as_ref()?)
    }

    pub(super) fn cache_entry(&self, content: Content) -> Option<[u128; 2]> {
        Some(content.cache_entry(self.stamp()?, self.selection))
    }

    pub(super) fn read(&self, copies: Option<&Arc<Copies>>) -> Result<Option<Content>, Outage> {
        let Self { path, member, deflated, selection, cached_hash, .. } = self;
        Content::read(copies, path, *member, *deflated, *selection, *cached_hash).ok_unless_outage()
    }

    pub(super) fn hash(&self) -> Result<Option<u128>, Outage> {
        hash_content(&self.path, self.member).ok_unless_outage()
    }
}
