//! The conventions of other libraries, each as its differences from torchaudio's.

use super::grid::{Edge, Framing};
use super::logarithm::{Logarithm, Unit};
use super::mel::MelShape;
use super::types::FeatureKind;
use super::window::Window;

/// A library whose features are reproduced, with dither off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    /// Kaldi's `compute-fbank-feats`, on samples scaled by 32768.
    Kaldi,
    /// Lhotse's `Fbank` and `Mfcc`.
    Lhotse,
    /// Whisper's `log_mel_spectrogram`.
    Whisper,
    /// NeMo's preprocessors, as its speech recipes set them up.
    Nemo,
    /// librosa's `melspectrogram`, `power_to_db` and `mfcc`.
    Librosa,
    /// HiFi-GAN's `mel_spectrogram`.
    Hifigan,
    /// `logfbank` and `mfcc` of the package of that name.
    PythonSpeechFeatures,
}

impl Preset {
    /// Every preset.
    pub(super) const ALL: [Self; 7] = [
        Self::Kaldi,
        Self::Lhotse,
        Self::Whisper,
        Self::Nemo,
        Self::Librosa,
        Self::Hifigan,
        Self::PythonSpeechFeatures,
    ];
    /// The presets' names in SQL, in the order of the variants.
    pub const NAMES: &[&str] =
        &["kaldi", "lhotse", "whisper", "nemo", "librosa", "hifigan", "python_speech_features"];

    /// The preset of that name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|preset| preset.name() == name)
    }

    /// The name in SQL.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// How long frames are, and how far apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sizes {
    /// The window is as long as the FFT.
    Samples { n_fft: usize, hop: usize },
    /// 25 ms every 10 ms, rounded down, in an FFT of the next power of two.
    Milliseconds,
    /// 25 ms every 10 ms, rounded to nearest, in an FFT of this length.
    MillisecondsIn { n_fft: usize },
}

/// What happens to samples before the window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Emphasis {
    None,
    /// Pre-emphasis of the whole clip.
    Clip,
    /// Each frame has its mean subtracted and is then pre-emphasised on its own.
    Frame,
}

/// The coefficient that every preset's pre-emphasis has.
pub(super) const PREEMPHASIS: f32 = 0.97;

/// What the samples are multiplied by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gain {
    One,
    /// 32768.
    SixteenBits,
    /// `1 / sqrt(n_fft)`.
    Periodogram,
}

/// Where the highest mel filter ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fmax {
    Hz(f64),
    BelowNyquist(f64),
    /// Half the rate, rounded down.
    WholeNyquist,
}

/// Everything that a library fixes or has a default for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Conventions {
    /// The only sample rate that the preset accepts.
    pub(super) rate: Option<u32>,
    pub(super) sizes: Sizes,
    pub(super) center: bool,
    pub(super) centered: Framing,
    pub(super) uncentered: Framing,
    pub(super) gain: Gain,
    pub(super) emphasis: Emphasis,
    pub(super) window: Window,
    pub(super) symmetric_window: bool,
    pub(super) power: f64,
    /// Added to the squared magnitude.
    pub(super) power_offset: f32,
    pub(super) mel_shape: MelShape,
    pub(super) n_mels: usize,
    pub(super) fmin: f64,
    pub(super) fmax: Fmax,
    pub(super) logarithm: Logarithm,
    /// Log-mel values are clamped to at most this far below the clip's largest value.
    pub(super) dynamic_range: Option<f32>,
    /// Whether each log-mel bin is standardised over the clip.
    pub(super) standardize: bool,
    pub(super) n_mfcc: usize,
    pub(super) lifter: Option<f64>,
    /// Whether the log of the frame's energy replaces the first coefficient.
    pub(super) energy_first: bool,
}

const TORCHAUDIO: Conventions = Conventions {
    rate: None,
    sizes: Sizes::Samples { n_fft: 400, hop: 160 },
    center: true,
    centered: Framing::Centered(Edge::Reflect),
    uncentered: Framing::WholeTransforms,
    gain: Gain::One,
    emphasis: Emphasis::None,
    window: Window::Hann,
    symmetric_window: false,
    power: 2.0,
    power_offset: 0.0,
    mel_shape: MelShape::Htk,
    n_mels: 80,
    fmin: 0.0,
    fmax: Fmax::WholeNyquist,
    logarithm: Logarithm::offset_by(1e-6),
    dynamic_range: None,
    standardize: false,
    n_mfcc: 40,
    lifter: None,
    energy_first: false,
};

const KALDI: Conventions = Conventions {
    sizes: Sizes::Milliseconds,
    center: false,
    centered: Framing::NearestHops,
    uncentered: Framing::WholeWindows,
    gain: Gain::SixteenBits,
    emphasis: Emphasis::Frame,
    window: Window::Povey,
    symmetric_window: true,
    mel_shape: MelShape::Kaldi,
    fmin: 20.0,
    fmax: Fmax::BelowNyquist(0.0),
    logarithm: Logarithm::floored_at(f32::EPSILON, Unit::Natural),
    n_mfcc: 13,
    lifter: Some(22.0),
    ..TORCHAUDIO
};

const LHOTSE: Conventions =
    Conventions { center: true, gain: Gain::One, fmax: Fmax::BelowNyquist(400.0), ..KALDI };

const WHISPER: Conventions = Conventions {
    rate: Some(16_000),
    centered: Framing::CenteredWithoutLast(Edge::Reflect),
    mel_shape: MelShape::Slaney,
    logarithm: Logarithm::floored_at(1e-10, Unit::Whisper),
    // Eight powers of ten, in Whisper's unit.
    dynamic_range: Some(2.0),
    ..TORCHAUDIO
};

const NEMO: Conventions = Conventions {
    sizes: Sizes::Milliseconds,
    centered: Framing::CenteredWithoutLast(Edge::Zeros),
    emphasis: Emphasis::Clip,
    symmetric_window: true,
    mel_shape: MelShape::Slaney,
    fmax: Fmax::BelowNyquist(0.0),
    logarithm: Logarithm::offset_by(1.0 / (1 << 24) as f32),
    standardize: true,
    ..TORCHAUDIO
};

/// NeMo computes MFCCs with torchaudio, without the extra steps of its own log-mel features.
const NEMO_MFCC: Conventions =
    Conventions { sizes: Sizes::Milliseconds, n_mels: 64, n_mfcc: 64, ..TORCHAUDIO };

const LIBROSA: Conventions = Conventions {
    sizes: Sizes::Samples { n_fft: 2048, hop: 512 },
    centered: Framing::Centered(Edge::Zeros),
    mel_shape: MelShape::Slaney,
    n_mels: 128,
    fmax: Fmax::BelowNyquist(0.0),
    logarithm: Logarithm::floored_at(1e-10, Unit::Decibels),
    dynamic_range: Some(80.0),
    n_mfcc: 20,
    ..TORCHAUDIO
};

const HIFIGAN: Conventions = Conventions {
    rate: Some(22_050),
    sizes: Sizes::Samples { n_fft: 1024, hop: 256 },
    center: false,
    uncentered: Framing::WholeHops,
    power: 1.0,
    power_offset: 1e-9,
    mel_shape: MelShape::Slaney,
    fmax: Fmax::Hz(8000.0),
    logarithm: Logarithm::floored_at(1e-5, Unit::Natural),
    ..TORCHAUDIO
};

const PYTHON_SPEECH_FEATURES: Conventions = Conventions {
    sizes: Sizes::MillisecondsIn { n_fft: 512 },
    center: false,
    centered: Framing::Centered(Edge::Zeros),
    uncentered: Framing::Covering,
    gain: Gain::Periodogram,
    emphasis: Emphasis::Clip,
    window: Window::Rectangular,
    symmetric_window: true,
    mel_shape: MelShape::Snapped,
    n_mels: 26,
    fmax: Fmax::BelowNyquist(0.0),
    logarithm: Logarithm::floored_at(f64::EPSILON as f32, Unit::Natural),
    n_mfcc: 13,
    lifter: Some(22.0),
    energy_first: true,
    ..TORCHAUDIO
};

impl Conventions {
    pub(super) fn of(preset: Option<Preset>, kind: FeatureKind) -> Self {
        match (preset, kind) {
            (None, _) => TORCHAUDIO,
            (Some(Preset::Kaldi), FeatureKind::Mfcc) => Self { n_mels: 23, ..KALDI },
            (Some(Preset::Kaldi), _) => KALDI,
            (Some(Preset::Lhotse), FeatureKind::Mfcc) => Self { n_mels: 23, ..LHOTSE },
            (Some(Preset::Lhotse), _) => LHOTSE,
            (Some(Preset::Whisper), _) => WHISPER,
            (Some(Preset::Nemo), FeatureKind::Mfcc) => NEMO_MFCC,
            (Some(Preset::Nemo), _) => NEMO,
            (Some(Preset::Librosa), _) => LIBROSA,
            (Some(Preset::Hifigan), _) => HIFIGAN,
            (Some(Preset::PythonSpeechFeatures), _) => PYTHON_SPEECH_FEATURES,
        }
    }
}
