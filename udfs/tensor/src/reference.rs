//! A reference to audio, and its Arrow representation.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBuilder, Float64Array, Float64Builder,
    NullBufferBuilder, PrimitiveArray, StringArray, StringBuilder, StructArray, UInt32Array,
    UInt32Builder, UInt64Array, UInt64Builder,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, Fields};

use crate::{Extension, Fault};

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    [
        ("path", DataType::Utf8),
        ("member", DataType::Utf8),
        ("offset", DataType::UInt64),
        ("size", DataType::UInt64),
        ("row", DataType::UInt64),
        ("start", DataType::Float64),
        ("duration", DataType::Float64),
        ("channel", DataType::UInt32),
        ("stream", DataType::UInt32),
        ("rate", DataType::UInt32),
        ("mono", DataType::Boolean),
    ]
    .into_iter()
    .map(|(name, data_type)| Field::new(name, data_type, true))
    .collect()
});

/// The audio that a row refers to: a recording, and which part of it to read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AudioRef<'a> {
    /// The file, as an absolute path.
    pub path: Cow<'a, str>,
    /// The name of a member of an archive, or the column of a Parquet file.
    pub member: Option<&'a str>,
    /// The member's first byte in an archive.
    pub offset: Option<u64>,
    /// The member's length in bytes.
    pub size: Option<u64>,
    /// The row of a Parquet file that embeds the recording.
    pub row: Option<u64>,
    /// Seconds to skip.
    pub start: Option<f64>,
    /// Seconds to read, or `None` to read to the end. Without a start, a duration that is less than
    /// 0.01 s shorter than the recording is treated as rounded, and means the whole recording.
    pub duration: Option<f64>,
    /// The channel to read, counted from 0, or `None` for all channels.
    pub channel: Option<u32>,
    /// The audio stream of a file that has several, from 0.
    pub stream: Option<u32>,
    /// The sample rate that the manifest requests the audio to be resampled to.
    pub rate: Option<u32>,
    /// Whether the manifest requests a downmix to mono.
    pub mono: bool,
    /// Compression, further files and transforms.
    pub extension: Extension,
}

impl<'a> AudioRef<'a> {
    /// A reference to a whole file.
    pub fn file(path: impl Into<Cow<'a, str>>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// A reference to each file that the audio is read from, without the transforms.
    pub fn files(&self) -> impl Iterator<Item = AudioRef<'a>> {
        let extension = Extension { deflated: self.extension.deflated, ..Extension::default() };
        let Self { start, duration, stream, rate, mono, .. } = *self;
        let more = self.extension.more_channels.iter().map(move |file| {
            let (channel, whole) = (file.channel, Self::file(file.path.clone()));
            Self { start, duration, channel, stream, rate, mono, ..whole }
        });
        std::iter::once(Self { path: self.path.clone(), extension, ..*self }).chain(more)
    }

    /// A human-readable description of the recording and the part to read.
    pub fn describe(&self) -> String {
        let start = self.start.map(|start| format!(" from {start} s"));
        let duration = self.duration.map(|duration| format!(" for {duration} s"));
        let channel = self.channel.map(|channel| format!(", channel {channel}"));
        let more = self.extension.more_channels.iter().map(|file| format!(", with {}", file.path));
        let transforms = self.extension.transforms.iter().map(|each| format!(", {each}"));
        let own = [Some(self.to_string()), start, duration, channel].into_iter().flatten();
        own.chain(more).chain(transforms).collect()
    }

    /// The Arrow type of a column of references.
    pub fn data_type() -> DataType {
        DataType::Struct(FIELDS.clone())
    }

    /// Whether a column of this type holds references.
    pub fn is_type(data_type: &DataType) -> bool {
        matches!(data_type, DataType::Struct(fields)
            if fields.len() == FIELDS.len()
                && fields.iter().zip(&*FIELDS).all(|(a, b)| a.name() == b.name() && a.data_type() == b.data_type()))
    }
}

impl fmt::Display for AudioRef<'_> {
    /// Names the recording.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.member, self.row) {
            (Some(column), Some(row)) => write!(f, "{} (column {column}, row {row})", self.path),
            (Some(member), None) => write!(f, "{} (member {member})", self.path),
            (None, _) => f.write_str(&self.path),
        }
    }
}

/// Reads a column of references.
#[derive(Clone, Copy, Debug)]
pub struct AudioColumn<'a> {
    nulls: Option<&'a NullBuffer>,
    path: &'a StringArray,
    member: &'a StringArray,
    offset: &'a UInt64Array,
    size: &'a UInt64Array,
    row: &'a UInt64Array,
    start: &'a Float64Array,
    duration: &'a Float64Array,
    channel: &'a UInt32Array,
    stream: &'a UInt32Array,
    rate: &'a UInt32Array,
    mono: &'a BooleanArray,
}

impl<'a> AudioColumn<'a> {
    /// A reader, if the array holds references.
    pub fn new(array: &'a dyn Array) -> Option<Self> {
        let fields = array.as_struct_opt().filter(|_| AudioRef::is_type(array.data_type()))?;
        Some(Self {
            nulls: array.nulls(),
            path: fields.column(0).as_string(),
            member: fields.column(1).as_string(),
            offset: fields.column(2).as_primitive(),
            size: fields.column(3).as_primitive(),
            row: fields.column(4).as_primitive(),
            start: fields.column(5).as_primitive(),
            duration: fields.column(6).as_primitive(),
            channel: fields.column(7).as_primitive(),
            stream: fields.column(8).as_primitive(),
            rate: fields.column(9).as_primitive(),
            mono: fields.column(10).as_boolean(),
        })
    }

    /// The reference in one row, unless it is null.
    pub fn get(&self, row: usize) -> Option<AudioRef<'a>> {
        fn number<T: ArrowPrimitiveType>(
            array: &PrimitiveArray<T>,
            row: usize,
        ) -> Option<T::Native> {
            array.is_valid(row).then(|| array.value(row))
        }
        let text = |array: &'a StringArray| array.is_valid(row).then(|| array.value(row));
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let (extension, path) = Extension::split(text(self.path)?);
        Some(AudioRef {
            path: path.into(),
            extension,
            member: text(self.member),
            offset: number(self.offset, row),
            size: number(self.size, row),
            row: number(self.row, row),
            start: number(self.start, row),
            duration: number(self.duration, row),
            channel: number(self.channel, row),
            stream: number(self.stream, row),
            rate: number(self.rate, row),
            mono: self.mono.is_valid(row) && self.mono.value(row),
        })
    }
}

/// Builds a column of references.
#[derive(Debug, Default)]
pub struct AudioRefBuilder {
    valid: Vec<bool>,
    path: StringBuilder,
    member: StringBuilder,
    offset: UInt64Builder,
    size: UInt64Builder,
    row: UInt64Builder,
    start: Float64Builder,
    duration: Float64Builder,
    channel: UInt32Builder,
    stream: UInt32Builder,
    rate: UInt32Builder,
    mono: BooleanBuilder,
}

impl AudioRefBuilder {
    /// Adds a reference, or a null.
    pub fn push(&mut self, audio: Option<&AudioRef<'_>>) {
        self.valid.push(audio.is_some());
        self.path.append_option(audio.map(|audio| audio.extension.join(&audio.path)));
        let nothing = AudioRef::default();
        let audio = audio.unwrap_or(&nothing);
        self.member.append_option(audio.member);
        self.offset.append_option(audio.offset);
        self.size.append_option(audio.size);
        self.row.append_option(audio.row);
        self.start.append_option(audio.start);
        self.duration.append_option(audio.duration);
        self.channel.append_option(audio.channel);
        self.stream.append_option(audio.stream);
        self.rate.append_option(audio.rate);
        self.mono.append_value(audio.mono);
    }

    /// The column.
    pub fn finish(mut self) -> ArrayRef {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(self.path.finish()),
            Arc::new(self.member.finish()),
            Arc::new(self.offset.finish()),
            Arc::new(self.size.finish()),
            Arc::new(self.row.finish()),
            Arc::new(self.start.finish()),
            Arc::new(self.duration.finish()),
            Arc::new(self.channel.finish()),
            Arc::new(self.stream.finish()),
            Arc::new(self.rate.finish()),
            Arc::new(self.mono.finish()),
        ];
        let mut nulls = NullBufferBuilder::new(self.valid.len());
        nulls.append_slice(&self.valid);
        Arc::new(StructArray::new(FIELDS.clone(), columns, nulls.finish()))
    }
}

/// Decides whether a file may be read, each time that it is opened.
pub trait FileCheck: Send + Sync {
    /// Fails if the reference's file must not be used.
    fn check(&self, audio: &AudioRef<'_>) -> Result<(), Fault>;
}
