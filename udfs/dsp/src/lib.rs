//! Audio kernels over plain slices: decoding, resampling, features and augmentation.

pub mod augment;
mod block_pair;
mod channels;
mod cuts;
mod decode;
mod encode;
mod error;
mod features;
mod grains;
mod halves;
mod level;
mod ln;
mod masking;
mod output;
mod quantize;
mod resample;
mod silence;
mod stats;
mod stride;
#[cfg(test)]
mod testing;
mod transform;
pub mod voice;
mod waveform;

pub use channels::{channel, mono};
pub use cuts::CutRules;
pub use decode::{
    AudioReader, DecodeError, Decoder, FfmpegCache, FlacDecoder, NeedsFfmpeg, Opened,
    ffmpeg_version,
};
pub use encode::{
    BitDepth, FlacEncoder, OpusEncoder, encode_flac, encode_ogg_opus, fits_flac, write_wav,
};
pub use error::KernelError;
pub use features::{
    Axis, FeatureKind, FeatureOptions, FeatureScale, Features, FrameGrid, Preset, Window, cmvn,
    features, merge_moments, moments, standardize,
};
pub use halves::{append_halves, expand_halves};
pub use level::{Level, loudness, normalize, preemphasis, range_above, sounding_range};
pub use masking::{Mask, apply_mask};
pub use quantize::{Steps, finite_range};
pub use resample::{Resampler, resample, resample_by, resample_stride};
pub use silence::Powers;
pub use stride::Stride;
pub use waveform::{Signal, Waveform, seconds_to_samples};
