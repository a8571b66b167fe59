use wavefeed_dsp::FeatureKind::LogMel;

use super::spectral::{
    self, CENTER, FMAX, FMIN, HOP, N_FFT, N_MELS, POWER, PRESET, WINDOW, WINDOW_LENGTH,
};
use crate::function::{Definition, Group, Param};

pub(super) static LOG_MEL: Definition = Definition {
    name: "log_mel",
    group: Group::Features,
    doc: "The log-mel spectrogram of a waveform, `[frames, n_mels]`. Without a preset it is \
          `ln(x + 1e-6)` of torchaudio's `MelSpectrogram`, which uses the HTK mel scale and \
          triangular filters with a peak of 1.",
    example: "log_mel(resample(mono(decode_audio(audio)), 16000), preset => 'kaldi')",
    params: &[
        Param::tensor("x", "A waveform."),
        PRESET,
        N_FFT,
        WINDOW_LENGTH,
        HOP,
        WINDOW,
        CENTER,
        POWER,
        N_MELS,
        FMIN,
        FMAX,
    ],
    implied: Some(|name, args| spectral::implied(LogMel, name, args)),
    locality: |args, rate| spectral::options(args, None).stride(LogMel, rate).into(),
    resize: Some(spectral::framing(|args, x| spectral::framed(LogMel, args, x))),
    run: |call| spectral::run(LogMel, call),
    version: 2,
    ..Definition::TRANSFORM
};
