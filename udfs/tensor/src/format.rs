//! A tensor's metadata: shape, time base and encoding.

use std::fmt;

use wavefeed_dsp::{Steps, seconds_to_samples};

use crate::Fault;

/// Declares an enum whose variants have a stable name, which datasets store, and an unstable
/// numeric code, which only tensor trailers in memory use.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in SQL and in a stored dataset.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// Looks up a variant by its name.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)* _ => None }
            }

            pub(crate) fn from_code(code: u8) -> Option<Self> {
                Self::ALL.get(usize::from(code)).copied()
            }
        }
    };
}

named_enum! {
    /// What a tensor's values measure.
    Scale {
        /// Audio samples. Every other scale is a kind of features.
        Waveform = "waveform",
        /// A linear magnitude spectrum.
        Magnitude = "magnitude",
        /// A linear power spectrum.
        Power = "power",
        /// The natural logarithm of magnitudes.
        LogMagnitude = "log_magnitude",
        /// The natural logarithm of powers.
        LogPower = "log_power",
        /// Decibels.
        Decibels = "decibels",
        /// Cepstra, pitch, and any other features that cannot be mixed by adding powers.
        Other = "other",
        /// One value for each frame, with no axis of bins, such as token ids or an embedding.
        Series = "series",
    }
}

named_enum! {
    /// How each value is encoded.
    Encoding {
        /// Single precision, which is lossless.
        F32 = "f32",
        /// Half precision.
        F16 = "f16",
        /// `low + step × code`.
        I16 = "i16",
        /// `low + step × code`; for a linear spectrum, the exponential of that, and 0 for code 0.
        U8 = "u8",
        /// Exact integers, such as tokens.
        I32 = "i32",
        /// The codes of `i16`, which a pack holds as FLAC.
        Flac = "flac",
    }
}

impl Scale {
    /// Whether the values are magnitudes or powers, and not their logarithms.
    pub fn is_linear_spectrum(self) -> bool {
        matches!(self, Self::Magnitude | Self::Power)
    }
}

impl Encoding {
    /// The encoding that has the same codes, and no compression in a pack.
    pub fn uncompressed(self) -> Self {
        if self == Self::Flac { Self::I16 } else { self }
    }

    /// Bytes in one value.
    pub fn width(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::I16 | Self::Flac => 2,
            Self::U8 => 1,
        }
    }
}

/// The shape, time base and encoding of a tensor laid out as `[frames, bins, channels]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    /// What the values measure.
    pub scale: Scale,
    /// The length: samples for a waveform, frames for features.
    pub frames: usize,
    /// Values in one frame of one channel; 1 for a waveform.
    pub bins: usize,
    /// At least one.
    pub channels: usize,
    /// The audio's sample rate in Hz.
    pub rate: u32,
    /// Samples from one frame to the next; 1 for a waveform.
    pub hop: u32,
    /// The value that represents silence, which is also the padding value.
    pub silence: f32,
    /// How each value is encoded.
    pub encoding: Encoding,
    /// The value of code 0 in an integer encoding.
    pub low: f32,
    /// The distance between two codes in an integer encoding.
    pub step: f32,
}

impl Format {
    /// The format of an `f32` waveform with `frames` samples per channel.
    pub fn waveform(frames: usize, channels: usize, rate: u32) -> Self {
        Self {
            scale: Scale::Waveform,
            frames,
            bins: 1,
            channels,
            rate,
            hop: 1,
            silence: 0.0,
            encoding: Encoding::F32,
            low: 0.0,
            step: 1.0,
        }
    }

    /// The format of an array whose first axis is time, or that has no time axis if there is no
    /// `rate`. Floats with a `rate` and no `hop` are a waveform.
    pub fn of_array(
        shape: &[usize],
        rate: Option<u32>,
        hop: Option<u32>,
        is_integer: bool,
    ) -> Result<Self, Fault> {
        let is_waveform = rate.is_some() && hop.is_none() && !is_integer;
        let (rate, hop) = match (rate, hop) {
            (None, None) => (0, 0),
            (Some(rate @ 1..), None) => (rate, 1),
            (Some(rate @ 1..), Some(hop @ 1..)) => (rate, hop),
            _ => {
                return Err(Fault::invalid(
                    "a tensor's rate and hop must be above 0, and a hop needs a rate",
                ));
            }
        };
        let (scale, frames, bins, channels) = match (shape, is_waveform) {
            (&[frames], true) => (Scale::Waveform, frames, 1, 1),
            (&[frames, channels], true) => (Scale::Waveform, frames, 1, channels),
            (&[frames], false) => (Scale::Series, frames, 1, 1),
            (&[frames, bins], false) => (Scale::Other, frames, bins, 1),
            (&[frames, bins, channels], false) => (Scale::Other, frames, bins, channels),
            _ => {
                return Err(Fault::invalid(format!(
                    "the shape {shape:?} is neither [samples] or [samples, channels] for a waveform, nor [frames], [frames, bins] or [frames, bins, channels]"
                )));
            }
        };
        if channels > u16::MAX.into() {
            return Err(Fault::invalid(format!(
                "the shape {shape:?} has {channels} channels; put the time axis first"
            )));
        }
        let encoding = if is_integer { Encoding::I32 } else { Encoding::F32 };
        Ok(Self { scale, bins, hop, encoding, ..Self::waveform(frames, channels, rate) })
    }

    /// Whether the values are exact integers, such as tokens.
    pub fn is_integer(&self) -> bool {
        self.encoding == Encoding::I32
    }

    /// Whether the first axis is time. Without one, `rate` and `hop` are 0.
    pub fn has_time(&self) -> bool {
        self.rate > 0
    }

    /// The 32 bits that stand for a number in the [exact](Self::exact) encoding.
    pub fn word(&self, value: f32) -> u32 {
        if self.is_integer() { (value as i32).cast_unsigned() } else { value.to_bits() }
    }

    /// Whether this is a waveform, not features.
    pub fn is_waveform(&self) -> bool {
        self.scale == Scale::Waveform
    }

    /// The number of values in one frame, over all channels.
    pub fn frame_values(&self) -> usize {
        self.bins * self.channels
    }

    /// The total number of values.
    pub fn values(&self) -> usize {
        self.frames * self.frame_values()
    }

    /// The total size in bytes, before any compression.
    pub fn bytes(&self) -> usize {
        self.values() * self.encoding.width()
    }

    /// The duration in seconds.
    pub fn seconds(&self) -> f64 {
        self.seconds_of(self.frames)
    }

    /// The axes that users see: no bins for a waveform, and no channels for one channel.
    pub fn shape(&self) -> Vec<usize> {
        let bins = (!matches!(self.scale, Scale::Waveform | Scale::Series)).then_some(self.bins);
        let channels = (self.channels > 1).then_some(self.channels);
        [Some(self.frames), bins, channels].into_iter().flatten().collect()
    }

    /// Whether the codes are plain 16-bit PCM, which can be decoded without `low` and `step`.
    pub fn is_pcm(&self) -> bool {
        self.encoding.uncompressed() == Encoding::I16 && self.steps() == Steps::PCM
    }

    /// The duration of this many frames.
    pub fn seconds_of(&self, frames: usize) -> f64 {
        frames as f64 * f64::from(self.hop) / f64::from(self.rate.max(1))
    }

    /// The nearest whole number of frames in this duration.
    pub fn frames_in(&self, seconds: f64) -> usize {
        seconds_to_samples(seconds, f64::from(self.rate) / f64::from(self.hop)) as usize
    }

    pub(crate) fn steps(&self) -> Steps {
        Steps { low: self.low, step: self.step }
    }

    /// The same shape and time base in an exact encoding: `f32`, or `i32` for integers.
    pub fn exact(self) -> Self {
        let encoding = if self.is_integer() { Encoding::I32 } else { Encoding::F32 };
        Self { encoding, low: 0.0, step: 1.0, ..self }
    }
}

impl fmt::Display for Format {
    /// A summary such as `features 312×80 f16, 3.1 s`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_waveform() { "waveform" } else { "features" };
        let shape: Vec<_> = self.shape().iter().map(usize::to_string).collect();
        write!(f, "{kind} {} {}", shape.join("×"), self.encoding.name())?;
        if self.has_time() { write!(f, ", {:.1} s", self.seconds()) } else { Ok(()) }
    }
}
