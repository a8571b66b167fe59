//! A Lhotse recording: its files, channels and transforms.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use wavefeed_tensor::{AudioRef, ChannelFile, Transform};

use crate::error::{Problem, quoted};
use crate::syntax::json::Object;
use crate::syntax::pipe;
use crate::table::channel_files;

const MAX_TRANSFORMS: usize = 16;

#[derive(Debug)]
pub(super) struct Recording {
    sources: Vec<AudioSource>,
    transforms: Vec<StatedTransform>,
}

#[derive(Debug, Deserialize)]
struct AudioSource {
    #[serde(rename = "type")]
    kind: String,
    channels: Vec<u32>,
    source: Value,
}

#[derive(Debug, Deserialize)]
struct StatedTransform {
    name: String,
    #[serde(default)]
    kwargs: Value,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a channel's number or a list of them")]
enum Channels {
    One(u32),
    Several(Vec<u32>),
}

impl Recording {
    pub(super) fn of(record: &Object<'_>) -> Result<Self, Problem> {
        let transforms = record.get("transforms")?.unwrap_or_default();
        Ok(Self { sources: record.require("sources")?, transforms })
    }

    /// Whether the audio is in a Shar archive, which the recording does not name.
    pub(super) fn is_in_shar(&self) -> bool {
        self.sources.iter().any(|source| source.kind == "shar")
    }

    /// A reference to all channels.
    pub(super) fn whole(&self) -> Result<AudioRef<'_>, Problem> {
        self.audio(&self.sources.iter().flat_map(|source| source.channels.clone()).collect_vec())
    }

    /// A reference to the segment that a supervision or a cut covers.
    pub(super) fn part(&self, record: &Object<'_>) -> Result<AudioRef<'_>, Problem> {
        let audio = match record.get("channel")?.unwrap_or(Channels::One(0)) {
            Channels::One(channel) => self.audio(&[channel])?,
            Channels::Several(channels) => self.audio(&channels)?,
        };
        let (start, duration) = (Some(record.require("start")?), Some(record.require("duration")?));
        Ok(AudioRef { start, duration, ..audio })
    }

    /// A reference to some channels. As in Lhotse, they come in the order of the sources.
    fn audio(&self, wanted: &[u32]) -> Result<AudioRef<'_>, Problem> {
        channel_files::check_count(wanted.len().max(self.sources.len()))?;
        let has = |channel: &&u32| self.sources.iter().any(|it| it.channels.contains(channel));
        if let Some(channel) = wanted.iter().find(|channel| !has(channel)) {
            return Err(format!("the recording has no channel {channel}"));
        }
        let mut parts = Vec::new();
        for source in &self.sources {
            let taken = source.channels.iter().positions(|it| wanted.contains(it)).collect_vec();
            if !taken.is_empty() && taken.len() == source.channels.len() {
                parts.push(source.audio()?);
                continue;
            }
            for index in taken {
                let mut audio = source.audio()?;
                pipe::pick_channel(&mut audio, &index.to_string(), 0)?;
                parts.push(audio);
            }
        }
        channel_files::check_count(parts.len())?;
        let mut parts = parts.into_iter();
        let mut audio = parts.next().ok_or("no channel is listed")?;
        for part in parts {
            if (part.stream, part.rate, part.mono) != (audio.stream, audio.rate, audio.mono) {
                return Err("the commands of its channels differ in more than their files and channels; save the audio as files".into());
            }
            let file = ChannelFile { path: part.path.into_owned(), channel: part.channel };
            audio.extension.more_channels.push(file);
        }
        if self.transforms.len() > MAX_TRANSFORMS {
            return Err(format!("it has more transforms than the limit of {MAX_TRANSFORMS}"));
        }
        audio.extension.transforms =
            self.transforms.iter().map(StatedTransform::parse).try_collect()?;
        Ok(audio)
    }
}

impl AudioSource {
    fn audio(&self) -> Result<AudioRef<'_>, Problem> {
        match (self.kind.as_str(), self.source.as_str()) {
            ("file", Some(path)) => Ok(AudioRef::file(path)),
            ("command", Some(command)) => pipe::parse_command(command),
            (other, _) => Err(format!(
                "a source of type {} is not supported; save the audio as files",
                quoted(other)
            )),
        }
    }
}

impl StatedTransform {
    fn parse(&self) -> Result<Transform, Problem> {
        let number = |key: &str, low: f64, high: f64| {
            let number = self.kwargs[key].as_f64().filter(|number| (low..=high).contains(number));
            number.ok_or_else(|| {
                format!("the transform {} needs a `{key}` from {low} to {high}", self.name)
            })
        };
        match self.name.as_str() {
            "Speed" => number("factor", 0.1, 10.0).map(Transform::Speed),
            "Volume" => number("factor", -1e6, 1e6).map(Transform::Volume),
            "Resample" => {
                number("target_sampling_rate", 1.0, 768e3).map(|rate| Transform::Rate(rate as u32))
            }
            other => Err(format!(
                "the transform {} is not applied; remove it from the recording and do it in the recipe",
                quoted(other)
            )),
        }
    }
}
