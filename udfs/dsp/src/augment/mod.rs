//! Data augmentation of waveforms and features.
//!
//! All randomness comes from the generator passed in, so the same state gives the same result. The
//! generator is a trait object so that the loops compile in this crate, which is always optimised.

mod add_noise;
mod clip;
mod codec;
mod equalize;
mod gain;
mod reverb;
mod shift;
mod spec_augment;
#[cfg(test)]
mod tests;
mod time_stretch;
mod time_warp;
mod white_noise;

pub use add_noise::{Spectra, add_noise, add_noise_powers, convert_noise, noise_excerpt};
pub use clip::{clip, threshold_exceeded_by};
pub use codec::{Codec, codec};
pub use equalize::{Band, BandShape, equalize};
pub use gain::gain;
pub use reverb::{convert_response, reverb};
pub use shift::shift;
pub use spec_augment::{Masks, spec_augment};
pub use time_stretch::time_stretch;
pub use time_warp::time_warp;
pub use white_noise::white_noise;
