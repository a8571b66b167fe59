//! Kaldi data folders. Their lists are sorted, so they are held in memory until the end.

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use serde_json::Value;
use wavefeed_manifest::{ExportedFile, ManifestFormat};

use super::kaldi_keys::{Keys, Utterance};
use super::{Split, Writer};
use crate::Codec;
use crate::clip::Clip;
use crate::error::Result;
use crate::output::Output;
use crate::sound::Sound;

/// The lists that hold ids and speakers as they were, where their keys differ from them.
const EXACT_IDS: &str = "exact_id";
const EXACT_SPEAKERS: &str = "exact_speaker";

pub(crate) struct Kaldi {
    /// The data folder's path and a slash, or nothing for the export's own folder.
    prefix: String,
    utterances: Vec<Utterance>,
    /// Each file's values, with the numbers of their utterances.
    lists: BTreeMap<String, Vec<(usize, String)>>,
    /// How many values had a character that a line cannot hold.
    changed: usize,
}

pub(crate) struct Entry {
    utterance: Utterance,
    /// The names of files, and the utterance's value in each.
    values: Vec<(String, String)>,
}

impl Writer for Kaldi {
    const FORMAT: ManifestFormat = ManifestFormat::Kaldi;

    type Entry = Entry;

    fn prepare(output: &Output<'_>, clip: Clip) -> Result<Entry> {
        clip.require_main(&output.columns)?;
        let mut values = Vec::new();
        // Kaldi looks for a relative path in the working directory, so paths are absolute.
        for (column, sound) in output.sounds(&clip) {
            let path = output.absolute(&output.save_sound(&clip, column, sound)?);
            let list = if values.is_empty() { "wav" } else { &column.label };
            values.push((format!("{list}.scp"), command(sound, path)?));
        }
        if let Some(seconds) = clip.seconds() {
            values.push(("utt2dur".into(), seconds.to_string()));
            values.extend(clip.sounds.first().map(|_| ("reco2dur".into(), seconds.to_string())));
        }
        let feats = output.columns.arrays.iter().find(|column| {
            column.format.is_some_and(|format| format.shape().len() == 2 && !format.is_integer())
        });
        for (column, array) in output.arrays(&clip) {
            let bytes = array.to_kaldi().ok_or_else(|| {
                clip.refusal(format_args!(
                    "`{}` has several channels, and Kaldi's matrices have two axes; compute it from mono(x)",
                    column.name
                ))
            })?;
            let path = output.absolute(&output.save_array(&clip, column, "mat", &bytes)?);
            let is_feats = feats.is_some_and(|feats| feats.position == column.position);
            values.push((format!("{}.scp", if is_feats { "feats" } else { &column.label }), path));
        }
        let mut fields = clip.fields(&output.columns)?;
        for column in &output.columns.plain {
            let list = match column.name.as_str() {
                "id" | "speaker" | "duration" => continue,
                "text" => "text".into(),
                "language" => "utt2lang".into(),
                _ => format!("utt2{}", column.label),
            };
            values.extend(fields.swap_remove(&column.name).map(|value| match value {
                Value::String(text) => (list, text),
                other => (list, other.to_string()),
            }));
        }
        let speaker = clip.text("speaker")?.filter(|speaker| !speaker.trim().is_empty());
        Ok(Entry { utterance: Utterance { id: clip.id, speaker }, values })
    }

    fn open(_: &Output<'_>, split: Option<Split>) -> Result<Self> {
        let prefix = split.map_or(String::new(), |split| split.label + "/");
        Ok(Self { prefix, utterances: Vec::new(), lists: BTreeMap::new(), changed: 0 })
    }

    fn add(&mut self, _: &Output<'_>, Entry { utterance, values }: Entry) -> Result<()> {
        for (list, value) in values {
            self.set(list, self.utterances.len(), value);
        }
        self.utterances.push(utterance);
        Ok(())
    }

    fn finish(mut self, output: &Output<'_>) -> Result<Vec<ExportedFile>> {
        let utterances = std::mem::take(&mut self.utterances);
        let keys = Keys::of(&utterances);
        let mut listed = ExportedFile { path: self.prefix.clone(), ..ExportedFile::default() };
        listed.path += if output.columns.sounds.is_empty() { "utt2spk" } else { "wav.scp" };
        let ids = utterances.iter().map(|utterance| Some(&utterance.id));
        let speakers = utterances.iter().map(|utterance| utterance.speaker.as_ref());
        for (name, exact, values, keys) in [
            ("id", EXACT_IDS, ids.collect_vec(), &keys.utterances),
            ("speaker", EXACT_SPEAKERS, speakers.collect_vec(), &keys.speakers),
        ] {
            if values.iter().copied().eq(keys.iter().map(Some)) {
                continue;
            }
            let from = values.iter().any(Option::is_some).then(|| exact.to_owned());
            listed.columns.insert(name.into(), from);
            for (number, value) in values.into_iter().enumerate() {
                value
                    .into_iter()
                    .for_each(|it| self.set(format!("utt2{exact}"), number, it.clone()));
            }
        }

        let key = |number: usize| keys.utterances[number].as_str();
        let write = |name: &str, lines: &mut dyn Iterator<Item = (&str, &str)>| {
            let mut file = output.create(&format!("{}{name}", self.prefix))?;
            // Rust orders text by its bytes, as Kaldi's `LC_ALL=C sort` does.
            lines.sorted().try_for_each(|(key, value)| writeln!(file, "{key} {value}"))?;
            file.flush()
        };
        for (name, values) in &self.lists {
            write(name, &mut values.iter().map(|(number, value)| (key(*number), &**value)))?;
        }
        let pairs = || keys.speakers.iter().enumerate().map(|(number, it)| (key(number), &**it));
        write("utt2spk", &mut pairs())?;
        let groups = pairs().sorted().map(|(key, speaker)| (speaker, key)).into_group_map();
        let groups =
            groups.into_iter().map(|(speaker, keys)| (speaker, keys.join(" "))).collect_vec();
        write("spk2utt", &mut groups.iter().map(|(speaker, keys)| (*speaker, &**keys)))?;

        if self.changed > 0 {
            output.progress.warn(format!(
                "{}: Kaldi's lists hold words on one line, so line breaks, tabs and the like became \
                 spaces, and outer spaces were dropped (values: {})",
                output.absolute(&self.prefix),
                self.changed
            ));
        }
        Ok(vec![listed])
    }
}

impl Kaldi {
    fn set(&mut self, list: String, number: usize, mut value: String) {
        if !list.ends_with(".scp") {
            let line = value.replace(|c: char| c.is_whitespace() || c.is_control(), " ");
            self.changed += usize::from(line.trim() != value);
            value = line.trim().to_owned();
        }
        // Only a transcript may be empty.
        if !value.is_empty() || list == "text" {
            self.lists.entry(list).or_default().push((number, value));
        }
    }
}

/// Kaldi reads only WAV, and anything else through a command.
fn command(sound: &Sound, path: String) -> io::Result<String> {
    let quoted = shlex::try_quote(&path).map_err(io::Error::other)?;
    Ok(match sound.codec {
        Codec::Flac => format!("flac -cds {quoted} |"),
        Codec::Opus => {
            format!("ffmpeg -nostdin -v error -i {quoted} -ar {} -f wav - |", sound.rate)
        }
        Codec::Wav => path,
    })
}
