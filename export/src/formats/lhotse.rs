//! Lhotse's cuts, each with its recording and one supervision.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use wavefeed_manifest::{ExportedFile, ManifestFormat};
use wavefeed_tensor::Format;
use xxhash_rust::xxh3::xxh3_128;

use super::{Split, Writer};
use crate::clip::Clip;
use crate::error::{ExportError, Result};
use crate::output::Output;
use crate::sound::Sound;

/// The columns that a supervision has a field for.
const SUPERVISED: [&str; 4] = ["text", "speaker", "language", "gender"];

/// The columns that the cut itself states.
const STATED: [&str; 2] = ["id", "duration"];

pub(crate) struct Lhotse {
    listed: ExportedFile,
    file: GzEncoder<BufWriter<File>>,
    id_hashes: HashSet<u128>,
}

impl Writer for Lhotse {
    const FORMAT: ManifestFormat = ManifestFormat::Lhotse;

    /// A cut's id and its line.
    type Entry = (String, String);

    fn prepare(output: &Output<'_>, clip: Clip) -> Result<Self::Entry> {
        clip.require_main(&output.columns)?;
        let duration = clip.seconds().ok_or_else(|| {
            clip.refusal("a cut needs a duration; select a sound, or features with a time axis")
        })?;
        let (channel, kind) = match output.sounds(&clip).next() {
            Some((_, sound)) if sound.channels > 1 => (channels(sound), "MultiCut"),
            _ => (json!(0), "MonoCut"),
        };
        let id = &clip.id;
        let mut supervision = json!({
            "id": id, "recording_id": id, "start": 0.0, "duration": duration, "channel": channel,
        });
        for name in SUPERVISED {
            clip.text(name)?.into_iter().for_each(|value| supervision[name] = value.into());
        }
        let mut cut = json!({
            "id": id, "start": 0.0, "duration": duration, "channel": channel,
            "supervisions": [supervision], "type": kind,
        });

        let mut custom = clip.fields(&output.columns)?;
        custom.retain(|name, _| !SUPERVISED.contains(&&**name) && !STATED.contains(&&**name));
        // Lhotse looks for a relative path in the working directory, so paths are absolute.
        for (column, sound) in output.sounds(&clip) {
            let path = output.absolute(&output.save_sound(&clip, column, sound)?);
            if cut.get("recording").is_none() {
                cut["recording"] = recording(id, sound, &path);
                continue;
            }
            let name = &column.name;
            custom.insert(name.clone(), recording(&format!("{id}-{name}"), sound, &path));
            // Lhotse would otherwise cut this sound to the length of the main one.
            if sound.seconds() != duration {
                custom.insert(format!("{name}_unaligned"), true.into());
            }
        }
        for (column, array) in output.arrays(&clip) {
            let path = output.save_array(&clip, column, "npy", &array.to_npy())?;
            let mut stored = json!({
                "storage_type": "numpy_files", "storage_path": output.destination, "storage_key": path,
            });
            // Lhotse adds or drops frames of `features` to fit a recording, so only a cut without one
            // has them.
            if clip.sounds.is_empty() && cut.get("features").is_none() {
                let features = features(id, &column.name, &array.format, duration, stored.clone());
                features.into_iter().for_each(|features| cut["features"] = features);
            }
            stored["shape"] = json!(array.format.shape());
            custom.insert(column.name.clone(), stored);
        }
        if !custom.is_empty() {
            cut["custom"] = custom.into();
        }
        Ok((clip.id, cut.to_string()))
    }

    fn open(output: &Output<'_>, split: Option<Split>) -> Result<Self> {
        let label = split.as_ref().map_or(String::new(), |split| format!("_{}", split.label));
        let (path, split) = (format!("cuts{label}.jsonl.gz"), split.map(|split| split.name));
        let file = GzEncoder::new(output.create(&path)?, Compression::fast());
        let listed = ExportedFile { path, split, ..ExportedFile::default() };
        Ok(Self { listed, file, id_hashes: HashSet::new() })
    }

    fn add(&mut self, _: &Output<'_>, (id, line): Self::Entry) -> Result<()> {
        if !self.id_hashes.insert(xxh3_128(id.as_bytes())) {
            let problem = "an earlier row has that id, and Lhotse needs each cut's to be its own; \
                           select an `id` that tells them apart";
            return Err(ExportError::Row { id, problem: problem.into() });
        }
        Ok(writeln!(self.file, "{line}")?)
    }

    fn finish(self, _: &Output<'_>) -> Result<Vec<ExportedFile>> {
        self.file.finish()?.flush()?;
        Ok(vec![self.listed])
    }
}

fn channels(sound: &Sound) -> Value {
    (0..sound.channels).collect()
}

fn recording(id: &str, sound: &Sound, path: &str) -> Value {
    json!({
        "id": id,
        "sources": [{"type": "file", "channels": channels(sound), "source": path}],
        "sampling_rate": sound.rate,
        "num_samples": sound.frames,
        "duration": sound.seconds(),
        "channel_ids": channels(sound),
    })
}

/// Describes a stored array as a cut's `features`, if it is a matrix of floats that spans the cut.
fn features(
    id: &str,
    name: &str,
    format: &Format,
    duration: f64,
    mut stored: Value,
) -> Option<Value> {
    let &[frames, bins] = format.shape().as_slice() else { return None };
    if format.is_integer() || format.seconds() != duration {
        return None;
    }
    for (key, value) in [
        // A supervision must name the recording that its cut does, even if there is none.
        ("recording_id", json!(id)),
        ("type", json!(name)),
        ("num_frames", json!(frames)),
        ("num_features", json!(bins)),
        ("frame_shift", json!(format.seconds_of(1))),
        ("sampling_rate", json!(format.rate)),
        ("start", json!(0.0)),
        ("duration", json!(duration)),
        ("channels", json!(0)),
    ] {
        stored[key] = value;
    }
    Some(stored)
}
