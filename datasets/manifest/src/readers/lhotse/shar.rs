//! Lhotse Shar: the audio of each `cuts.NNNNNN.jsonl.gz` is in `recording.NNNNNN.tar`.

use std::collections::HashMap;
use std::path::Path;

use wavefeed_files::is_file;
use wavefeed_tensor::AudioRef;

use crate::error::{Problem, Result, quoted};
use crate::paths::plain_name;
use crate::syntax::json::Object;
use crate::syntax::tar::{self, Member};

/// The recordings of one shard, by the id of their cut.
#[derive(Debug)]
pub(super) struct Shard {
    archive: String,
    members: HashMap<String, Member>,
}

/// The name of the archive that belongs to a shard's cuts; `None` for any other file.
pub(crate) fn archive_name(cuts: &Path) -> Option<String> {
    let name = plain_name(cuts);
    let number = name.strip_prefix("cuts")?.strip_suffix(".jsonl")?;
    let is_number = number.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit());
    is_number.then(|| format!("recording{number}.tar"))
}

impl Shard {
    /// The shard of a file of cuts, if its archive is beside it.
    pub(super) fn of(cuts: &Path) -> Result<Option<Self>> {
        let Some(archive) = archive_name(cuts).map(|name| cuts.with_file_name(name)) else {
            return Ok(None);
        };
        if !is_file(&archive)? {
            return Ok(None);
        }
        let by_id = |member: Member| match member.name.rsplit_once('.')? {
            (_, "json" | "nodata" | "nometa") => None,
            (id, _) => Some((id.to_owned(), member.clone())),
        };
        let members = tar::members(&archive)?.into_iter().filter_map(by_id).collect();
        Ok(Some(Self { archive: archive.to_string_lossy().into_owned(), members }))
    }

    /// A reference to a cut's audio, which Lhotse has already cut out and transformed.
    pub(super) fn audio(&self, cut: &Object<'_>) -> Result<AudioRef<'_>, Problem> {
        let id = cut.text("id")?;
        let member = self.members.get(&*id).ok_or_else(|| {
            format!("{} has no recording for the cut {}", self.archive, quoted(&id))
        })?;
        let (start, duration) = (Some(cut.require("start")?), Some(cut.require("duration")?));
        Ok(AudioRef { start, duration, ..member.reference(&self.archive) })
    }
}
