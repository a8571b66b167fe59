use wavefeed_dsp::FeatureKind::Mfcc;

use super::spectral::{
    self, CENTER, FMAX, FMIN, HOP, N_FFT, N_MELS, POWER, PRESET, WINDOW, WINDOW_LENGTH,
};
use crate::function::{Definition, Group, Param};

pub(super) static MFCC: Definition = Definition {
    name: "mfcc",
    group: Group::Features,
    doc: "The mel-frequency cepstral coefficients of a waveform, `[frames, n_mfcc]`. Without a \
          preset it is the orthonormal DCT-II of `log_mel`, like torchaudio's \
          `MFCC(log_mels=True)`. The result's padding value is 0; to pad with silence, pad the \
          waveform first.",
    example: "mfcc(decode_audio(audio), n_fft => 512, window_length => 400, n_mels => 64, n_mfcc => 64)",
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
        Param::integer(
            "n_mfcc",
            1,
            1024,
            "How many coefficients to keep, at most `n_mels`; 40 without a preset.",
        )
        .optional(),
    ],
    implied: Some(|name, args| spectral::implied(Mfcc, name, args)),
    locality: |args, rate| spectral::options(args, None).stride(Mfcc, rate).into(),
    resize: Some(spectral::framing(|args, x| spectral::framed(Mfcc, args, x))),
    run: |call| spectral::run(Mfcc, call),
    version: 2,
    ..Definition::TRANSFORM
};
