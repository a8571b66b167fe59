use wavefeed_dsp::FeatureKind::Spectrogram;

use super::spectral::{self, CENTER, FMAX, FMIN, HOP, N_FFT, POWER, PRESET, WINDOW, WINDOW_LENGTH};
use crate::function::{Definition, Group, Param};

pub(super) static SPECTROGRAM: Definition = Definition {
    name: "spectrogram",
    group: Group::Features,
    doc: "The power or magnitude of a waveform's short-time Fourier transform, `[frames, bins]`. \
          Without a preset it matches torchaudio's `Spectrogram`. With a preset it is the spectrum \
          that the preset's mel filters are applied to.",
    example: "spectrogram(decode_audio(audio), n_fft => 1024, hop => 256, power => 1, bins => 512)",
    params: &[
        Param::tensor("x", "A waveform."),
        PRESET,
        N_FFT,
        WINDOW_LENGTH,
        HOP,
        WINDOW,
        CENTER,
        POWER,
        Param::integer(
            "bins",
            1,
            32_769,
            "How many of the lowest bins to keep; all `n_fft / 2 + 1` if left out.",
        )
        .optional(),
        Param::integer(
            "n_mels",
            1,
            1024,
            "If given, the bins are this many mel bands, with no logarithm taken.",
        )
        .optional(),
        FMIN,
        FMAX,
    ],
    implied: Some(|name, args| spectral::implied(Spectrogram, name, args)),
    locality: |args, rate| spectral::options(args, None).stride(Spectrogram, rate).into(),
    resize: Some(spectral::framing(|args, x| spectral::framed(Spectrogram, args, x))),
    run: |call| spectral::run(Spectrogram, call),
    version: 2,
    ..Definition::TRANSFORM
};
