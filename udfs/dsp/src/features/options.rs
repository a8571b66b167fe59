//! Resolves a caller's options into complete, validated settings.

use std::hash::{Hash, Hasher};

use super::grid::{FrameGrid, Framing};
use super::mel::MelBank;
use super::preset::{Conventions, Fmax, Preset, Sizes};
use super::types::FeatureKind;
use super::window::Window;
use crate::error::within;
use crate::{KernelError, Stride};

const MAX_N_FFT: usize = 65_536;
const MAX_HOP: usize = 1 << 20;
const MAX_MELS: usize = 1024;

/// The options of a feature. Omitted options come from the preset, or else from torchaudio.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FeatureOptions {
    /// The library to follow.
    pub preset: Option<Preset>,
    /// The length of the FFT.
    pub n_fft: Option<usize>,
    /// The samples in a frame, at most `n_fft`.
    pub window_length: Option<usize>,
    /// Samples from one frame to the next.
    pub hop: Option<usize>,
    /// The window function.
    pub window: Option<Window>,
    /// Whether the clip is padded so that frames are centred on their times.
    pub center: Option<bool>,
    /// The exponent of the magnitude.
    pub power: Option<f64>,
    /// How many of a spectrogram's lowest bins to keep.
    pub bins: Option<usize>,
    /// The number of mel filters.
    pub n_mels: Option<usize>,
    /// Where the lowest mel filter starts, in Hz.
    pub fmin: Option<f64>,
    /// Where the highest mel filter ends, in Hz.
    pub fmax: Option<f64>,
    /// How many cepstral coefficients to keep.
    pub n_mfcc: Option<usize>,
}

/// Everything that determines a feature's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Settings {
    pub(super) kind: FeatureKind,
    /// The defaults here are superseded by the fields below.
    pub(super) conventions: Conventions,
    pub(super) frames: FrameSettings,
    pub(super) window: Window,
    pub(super) power: f32,
    pub(super) mel: Option<MelBank>,
    /// The bins of the result.
    pub(super) bins: usize,
}

// `FeatureOptions::resolve` refuses NaN.
impl Eq for Settings {}

/// Hashes only the sizes, which is enough for a cache of a few plans.
impl Hash for Settings {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.frames.n_fft, self.frames.hop, self.bins).hash(state);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FrameSettings {
    pub(super) framing: Framing,
    pub(super) n_fft: usize,
    pub(super) window_length: usize,
    pub(super) hop: usize,
}

impl FrameSettings {
    pub(super) fn grid(&self, samples: usize) -> FrameGrid {
        self.framing.grid(samples, self.n_fft, self.window_length, self.hop)
    }
}

impl FeatureOptions {
    /// The same options, with every default filled in that does not depend on the sample rate.
    pub fn with_defaults(self, kind: FeatureKind) -> Self {
        let given = self;
        let defaults = Conventions::of(given.preset, kind);
        let (n_fft, window_length, hop) = match defaults.sizes {
            Sizes::Samples { n_fft, hop } => (Some(n_fft), given.n_fft.or(Some(n_fft)), Some(hop)),
            Sizes::Milliseconds => {
                (given.window_length.and_then(usize::checked_next_power_of_two), None, None)
            }
            Sizes::MillisecondsIn { n_fft } => (Some(n_fft), None, None),
        };
        let n_fft = given.n_fft.or(n_fft);
        let n_mels = given.n_mels.or((kind != FeatureKind::Spectrogram).then_some(defaults.n_mels));
        let fmax = match defaults.fmax {
            Fmax::Hz(hz) => Some(hz),
            Fmax::BelowNyquist(_) | Fmax::WholeNyquist => None,
        };
        let all_bins = n_mels.or(n_fft.map(|n_fft| n_fft / 2 + 1));
        Self {
            preset: given.preset,
            n_fft,
            window_length: given.window_length.or(window_length),
            hop: given.hop.or(hop),
            window: given.window.or(Some(defaults.window)),
            center: given.center.or(Some(defaults.center)),
            power: given.power.or(Some(defaults.power)),
            bins: given.bins.or(all_bins.filter(|_| kind == FeatureKind::Spectrogram)),
            n_mels,
            fmin: given.fmin.or(n_mels.and(Some(defaults.fmin))),
            fmax: given.fmax.or(n_mels.and(fmax)),
            n_mfcc: given
                .n_mfcc
                .or(n_mels.filter(|_| kind == FeatureKind::Mfcc).map(|n| n.min(defaults.n_mfcc))),
        }
    }

    /// The positions of the frames in a clip that has `samples` samples in each channel.
    pub fn grid(
        &self,
        kind: FeatureKind,
        rate: u32,
        samples: usize,
    ) -> Result<FrameGrid, KernelError> {
        let defaults = Conventions::of(self.preset, kind);
        Ok(self.with_defaults(kind).frame_settings(&defaults, rate)?.grid(samples))
    }

    /// How the frames align with the samples, or `None` if their values depend on the whole clip.
    pub fn stride(&self, kind: FeatureKind, rate: u32) -> Option<Stride> {
        let Settings { conventions, frames, .. } = self.resolve(kind, rate).ok()?;
        let is_global = kind != FeatureKind::Spectrogram
            && (conventions.dynamic_range.is_some() || conventions.standardize);
        let margin = frames.n_fft.div_ceil(frames.hop);
        (!is_global).then_some(Stride { input: frames.hop, output: 1, margin })
    }

    pub(super) fn resolve(&self, kind: FeatureKind, rate: u32) -> Result<Settings, KernelError> {
        let conventions = Conventions::of(self.preset, kind);
        let options = self.with_defaults(kind);
        let frames = options.frame_settings(&conventions, rate)?;
        let mel = options.mel_bank(&conventions, rate, frames.n_fft)?;
        let all = mel.map_or(frames.n_fft / 2 + 1, |mel| mel.n_mels);
        let bins = match kind {
            FeatureKind::Spectrogram => within("bins", options.bins.unwrap_or(all), 1..=all)?,
            FeatureKind::LogMel => all,
            FeatureKind::Mfcc => within("n_mfcc", options.n_mfcc.unwrap_or(all), 1..=all)?,
        };
        let window = options.window.unwrap_or(conventions.window);
        let power = within("power", options.power.unwrap_or(conventions.power), 0.1..=3.0)? as f32;
        Ok(Settings { kind, conventions, frames, window, power, mel, bins })
    }

    fn frame_settings(
        &self,
        defaults: &Conventions,
        rate: u32,
    ) -> Result<FrameSettings, KernelError> {
        if let Some(wanted) = defaults.rate.filter(|&wanted| wanted != rate) {
            return Err(self.wrong_rate(rate, wanted));
        }
        let rounding = if matches!(defaults.sizes, Sizes::MillisecondsIn { .. }) { 500 } else { 0 };
        let milliseconds = |ms: usize| (rate as usize * ms + rounding) / 1000;
        let window_length = self.window_length.unwrap_or(milliseconds(25));
        let hop = self.hop.unwrap_or(milliseconds(10));
        let n_fft = self.n_fft.or(window_length.checked_next_power_of_two()).unwrap_or(usize::MAX);
        within("n_fft", n_fft, 2..=MAX_N_FFT)?;
        if window_length > n_fft && self.window_length.is_none() {
            let what = format!("{} with n_fft {n_fft}", self.preset_in_words());
            let wanted = if n_fft < 400 { (n_fft * 40) as u32 } else { 16_000 };
            return Err(KernelError::WrongRate { what, rate, wanted });
        }
        if !(1..=n_fft).contains(&window_length) {
            let range = format!("from 1 to n_fft, which is {n_fft}");
            return Err(KernelError::out_of_range("window_length", range, window_length));
        }
        within("hop", hop, 1..=MAX_HOP)?;
        let center = self.center.unwrap_or(defaults.center);
        let framing = if center { defaults.centered } else { defaults.uncentered };
        Ok(FrameSettings { framing, n_fft, window_length, hop })
    }

    fn mel_bank(
        &self,
        defaults: &Conventions,
        rate: u32,
        n_fft: usize,
    ) -> Result<Option<MelBank>, KernelError> {
        let Some(n_mels) = self.n_mels else {
            return match [("fmin", self.fmin), ("fmax", self.fmax)] {
                [(name, Some(hz)), _] | [_, (name, Some(hz))] => {
                    Err(KernelError::out_of_range(name, "left out unless n_mels is given", hz))
                }
                _ => Ok(None),
            };
        };
        within("n_mels", n_mels, 1..=MAX_MELS)?;
        let nyquist = f64::from(rate) / 2.0;
        let fmax = self.fmax.unwrap_or(match defaults.fmax {
            Fmax::Hz(hz) => hz,
            Fmax::BelowNyquist(hz) => nyquist - hz,
            Fmax::WholeNyquist => nyquist.floor(),
        });
        if !(1.0..=nyquist).contains(&fmax) {
            let range = format!("from 1 to half the sample rate, which is {nyquist}");
            return Err(KernelError::out_of_range("fmax", range, fmax));
        }
        let fmin = within("fmin", self.fmin.unwrap_or(defaults.fmin), 0.0..=fmax - 1.0)?;
        Ok(Some(MelBank { shape: defaults.mel_shape, n_mels, fmin, fmax, rate, n_fft }))
    }

    fn wrong_rate(&self, rate: u32, wanted: u32) -> KernelError {
        KernelError::WrongRate { what: self.preset_in_words(), rate, wanted }
    }

    fn preset_in_words(&self) -> String {
        format!("preset '{}'", self.preset.map_or("", Preset::name))
    }
}
