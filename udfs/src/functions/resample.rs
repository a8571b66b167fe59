use wavefeed_tensor::Format;

use crate::function::{Definition, Group, Param, Resize};

pub(super) static RESAMPLE: Definition = Definition {
    name: "resample",
    group: Group::Shape,
    doc: "Converts a waveform to another sample rate. `n` samples become \
          `ceil(n × rate / old rate)`, with no delay. The filter is flat up to 0.92 of the lower \
          Nyquist frequency, and its stopband starts at that Nyquist frequency. A waveform that \
          already has the rate is returned unchanged.",
    example: "resample(decode_audio(audio), 16000)",
    params: &[
        Param::tensor("x", "A waveform."),
        Param::integer(
            "rate",
            1,
            768_000,
            "The new rate in Hz, within a factor of 1024 of the old rate.",
        ),
    ],
    locality: |args, rate| wavefeed_dsp::resample_stride(rate, args.get("rate")).into(),
    resize: Some(Resize {
        by: &["rate"],
        is_monotonic: false,
        apply: |args, x| {
            let rate: u32 = args.optional("rate").filter(|&rate| rate > 0)?;
            let frames = x.frames.saturating_mul(rate as usize).div_ceil(x.rate as usize);
            Some(Format { frames, rate, ..x })
        },
    }),
    run: |call| {
        call.waveform_result(wavefeed_dsp::resample(
            call.waveform("x")?.signal(),
            call.get("rate"),
        )?)
    },
    ..Definition::TRANSFORM
};
