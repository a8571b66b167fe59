//! What a reference can say beyond the fields of its Arrow struct.
//!
//! An extension is stored as a JSON object in front of the path. The struct therefore has one type
//! in every release, and a release that does not know an extension finds no such file instead of
//! reading the wrong samples.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The rarely used parts of a reference. It is empty for a plain reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extension {
    /// Set if the reference's byte range is a compressed member of a zip archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deflated: Option<Deflated>,
    /// The files whose channels follow those of the reference's own file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub more_channels: Vec<ChannelFile>,
    /// Applied in order. The reference's start and duration are times in the result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub transforms: Vec<Transform>,
}

/// What a deflated member must inflate to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deflated {
    /// The length in bytes.
    pub size: u64,
    /// The checksum that the archive states.
    pub crc32: u32,
}

/// A file that holds some of a recording's channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChannelFile {
    /// The file, as an absolute path.
    pub path: String,
    /// The channel to read, counted from 0, or `None` for all channels.
    pub channel: Option<u32>,
}

/// A change that a manifest requests of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transform {
    /// Plays the recording faster by this factor.
    Speed(f64),
    /// Resamples to this rate.
    Rate(u32),
    /// Multiplies the samples by this factor.
    Volume(f64),
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Speed(factor) => write!(f, "speed {factor}"),
            Self::Rate(rate) => write!(f, "at {rate} Hz"),
            Self::Volume(factor) => write!(f, "volume {factor}"),
        }
    }
}

impl Extension {
    /// Whether the audio is computed from its files, by stacking or transforming them.
    pub fn is_composite(&self) -> bool {
        !self.more_channels.is_empty() || !self.transforms.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.deflated.is_none() && !self.is_composite()
    }

    /// Replaces the path of each further file.
    pub fn map_paths(mut self, change: impl Fn(&str) -> String) -> Self {
        self.more_channels.iter_mut().for_each(|file| file.path = change(&file.path));
        self
    }

    /// The stored text without any paths, for a hash in which files count by their content. `None`
    /// for a plain reference.
    pub fn without_paths(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.clone().map_paths(|_| String::new()).join("").into_owned())
    }

    /// A stored path in which each file has only its name, so that moving the files keeps it.
    pub fn without_folders(stored: &str) -> Cow<'_, str> {
        fn name(path: &str) -> &str {
            path.rsplit('/').next().unwrap_or(path)
        }
        let (extension, path) = Self::split(stored);
        extension.map_paths(|path| name(path).to_owned()).join(name(path))
    }

    /// The stored form of a path with this extension.
    pub(crate) fn join<'a>(&self, path: &'a str) -> Cow<'a, str> {
        if self.is_empty() {
            return path.into();
        }
        let json = serde_json::to_string(self).expect("an extension has only text keys");
        (json + path).into()
    }

    /// Separates a stored path from its extension. An unknown extension stays a part of the path.
    pub(crate) fn split(stored: &str) -> (Self, &str) {
        if stored.starts_with('{') {
            let mut values = serde_json::Deserializer::from_str(stored).into_iter();
            if let Some(Ok(extension)) = values.next() {
                return (extension, &stored[values.byte_offset()..]);
            }
        }
        (Self::default(), stored)
    }
}
