//! Measuring and changing a voice: its pitch, its formants, and NANSY's Yingram.

mod autocorrelation;
mod change;
mod pitch;
mod pulses;
mod tracker;
mod yingram;

pub use change::{VoiceChange, change_voice};
pub use pitch::pitch;
pub use tracker::PitchRange;
pub use yingram::{YingramOptions, yingram};
