//! NeMo's JSON lines.

use std::fs::File;
use std::io::{BufWriter, Write};

use serde_json::{Map, Value};
use wavefeed_manifest::{ExportedFile, ManifestFormat, locates_audio};

use super::{Split, Writer};
use crate::clip::Clip;
use crate::error::Result;
use crate::output::Output;

pub(crate) struct Nemo {
    path: String,
    file: BufWriter<File>,
}

impl Writer for Nemo {
    const FORMAT: ManifestFormat = ManifestFormat::Nemo;

    type Entry = String;

    fn prepare(output: &Output<'_>, clip: Clip) -> Result<String> {
        clip.require_main(&output.columns)?;
        let mut line = Map::new();
        // NeMo looks for a relative path beside the manifest, so the folder can be moved.
        for (column, sound) in output.sounds(&clip) {
            let key = if line.is_empty() { "audio" } else { &column.label };
            line.insert(format!("{key}_filepath"), output.save_sound(&clip, column, sound)?.into());
        }
        let mut fields = clip.fields(&output.columns)?;
        if let Some(seconds) = clip.seconds() {
            fields.shift_remove("duration");
            line.insert("duration".into(), seconds.into());
        }
        for (column, array) in output.arrays(&clip) {
            let path = output.save_array(&clip, column, "npy", &array.to_npy())?;
            fields.insert(column.name.clone(), path.into());
        }
        for (mut key, value) in fields {
            // A reader would apply the old `offset` or `channel` to the new file, which is cut already.
            if locates_audio(&key) {
                key += "_original";
                while output.schema.index_of(&key).is_ok() {
                    key += "_";
                }
            }
            line.insert(key, value);
        }
        Ok(Value::from(line).to_string())
    }

    fn open(output: &Output<'_>, split: Option<Split>) -> Result<Self> {
        let path = split.map_or("manifest".into(), |split| split.label) + ".jsonl";
        Ok(Self { file: output.create(&path)?, path })
    }

    fn add(&mut self, _: &Output<'_>, line: String) -> Result<()> {
        Ok(writeln!(self.file, "{line}")?)
    }

    fn finish(mut self, _: &Output<'_>) -> Result<Vec<ExportedFile>> {
        self.file.flush()?;
        Ok(vec![ExportedFile { path: self.path, ..ExportedFile::default() }])
    }
}
