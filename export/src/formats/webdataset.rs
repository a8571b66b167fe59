//! WebDataset's tar shards.

use std::fs::File;
use std::io::{BufWriter, Write};

use serde_json::Value;
use tar::{Builder, Header};
use wavefeed_manifest::{ExportedFile, ManifestFormat};

use super::{Split, Writer};
use crate::FileNames;
use crate::clip::Clip;
use crate::error::Result;
use crate::output::Output;

/// The size of a member's header, and the unit of its padding.
const BLOCK: u64 = 512;

pub(crate) struct Webdataset {
    label: String,
    paths: Vec<String>,
    /// The shard that is being written, and its size.
    shard: Option<(Builder<BufWriter<File>>, u64)>,
}

impl Writer for Webdataset {
    const FORMAT: ManifestFormat = ManifestFormat::Webdataset;

    /// The names and the contents of a sample's members.
    type Entry = Vec<(String, Vec<u8>)>;

    /// A sample's key ends at the first dot.
    fn name(names: &mut FileNames, id: &str) -> String {
        names.next(&id.replace('.', "_"), None)
    }

    fn prepare(output: &Output<'_>, mut clip: Clip) -> Result<Self::Entry> {
        let mut members = Vec::new();
        for (column, sound) in output.columns.sounds.iter().zip(std::mem::take(&mut clip.sounds)) {
            members.extend(sound.map(|sound| (output.sound_suffix(column, &sound), sound.bytes)));
        }
        for (column, array) in output.arrays(&clip) {
            members.push((format!("{}.npy", column.label), array.to_npy()));
        }
        members.extend(clip.text("text")?.map(|text| ("txt".into(), text.into_bytes())));
        members
            .push(("json".into(), Value::from(clip.fields(&output.columns)?).to_string().into()));
        let named = |(suffix, bytes)| (format!("{}.{suffix}", clip.name), bytes);
        Ok(members.into_iter().map(named).collect())
    }

    fn open(_: &Output<'_>, split: Option<Split>) -> Result<Self> {
        let label = split.map_or("shard".into(), |split| split.label);
        Ok(Self { label, paths: Vec::new(), shard: None })
    }

    fn add(&mut self, output: &Output<'_>, members: Self::Entry) -> Result<()> {
        let (tar, size) = match &mut self.shard {
            Some(open) => open,
            none => {
                let path = format!("{}-{:06}.tar", self.label, self.paths.len());
                let tar = Builder::new(output.create(&path)?);
                self.paths.push(path);
                none.insert((tar, 0))
            }
        };
        for (name, bytes) in members {
            let mut header = Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            tar.append_data(&mut header, name, bytes.as_slice())?;
            *size += BLOCK + (bytes.len() as u64).next_multiple_of(BLOCK);
        }
        if *size >= output.shard_bytes { self.close_shard() } else { Ok(()) }
    }

    fn finish(mut self, output: &Output<'_>) -> Result<Vec<ExportedFile>> {
        self.close_shard()?;
        // A key is not the exact id, and a reader trims a `.txt`, so both come from the `.json`.
        let exact = ["id", "text"].map(|name| (name.to_owned(), Some(format!("json_{name}"))));
        let main = output.columns.sounds.first().filter(|_| output.columns.sounds.len() > 1);
        let main = main.map(|column| ("audio".to_owned(), Some(column.label.clone())));
        let listed =
            ExportedFile { columns: exact.into_iter().chain(main).collect(), ..Default::default() };
        Ok(self.paths.into_iter().map(|path| ExportedFile { path, ..listed.clone() }).collect())
    }
}

impl Webdataset {
    fn close_shard(&mut self) -> Result<()> {
        Ok(self.shard.take().map_or(Ok(()), |(tar, _)| tar.into_inner()?.flush())?)
    }
}
