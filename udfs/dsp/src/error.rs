//! Why a kernel refuses its input.

use std::fmt::Display;
use std::ops::RangeInclusive;

/// Why a kernel refuses its input.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KernelError {
    /// An argument is outside its valid range.
    #[error("{name} must be {range}, not {value}")]
    OutOfRange {
        /// The argument, as SQL names it.
        name: &'static str,
        /// The valid range, in words.
        range: String,
        /// The value that was given.
        value: String,
    },
    /// The kernel is not defined for the audio's sample rate.
    #[error("{what} does not take audio at {rate} Hz; add resample(x, {wanted})")]
    WrongRate {
        /// The preset or measure.
        what: String,
        /// The rate of the audio.
        rate: u32,
        /// A rate that works.
        wanted: u32,
    },
    /// The result would exceed the size limit of a value.
    #[error(
        "the result would take {:.1} GiB, over the limit of 4 GiB for one value; \
         cut the audio with windows or segment",
        *bytes as f64 / f64::from(1 << 30)
    )]
    TooLarge {
        /// The size of the result.
        bytes: u64,
    },
    /// libopus reported an error.
    #[error("libopus failed: {0}")]
    Opus(&'static str),
}

impl KernelError {
    pub(crate) fn out_of_range(
        name: &'static str,
        range: impl Display,
        value: impl Display,
    ) -> Self {
        Self::OutOfRange { name, range: range.to_string(), value: value.to_string() }
    }
}

/// Passes on an argument that lies in `range`, which NaN never does.
pub(crate) fn within<T: PartialOrd + Display>(
    name: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, KernelError> {
    if range.contains(&value) {
        return Ok(value);
    }
    let range = format!("from {} to {}", range.start(), range.end());
    Err(KernelError::out_of_range(name, range, value))
}
