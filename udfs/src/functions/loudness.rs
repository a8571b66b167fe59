use crate::function::{Definition, Group, Param, Returns, Value};

pub(super) static LOUDNESS: Definition = Definition {
    name: "loudness",
    group: Group::Measure,
    doc: "The integrated loudness of a waveform in LUFS, as defined by ITU-R BS.1770. A clip under \
          0.4 s is measured as one block. Silence gives −70, the standard's absolute gate.",
    example: "loudness(decode_audio(audio))",
    params: &[Param::tensor("x", "A waveform.")],
    returns: Returns::Number,
    run: |call| Ok(Value::Number(wavefeed_dsp::loudness(call.waveform("x")?.signal())?)),
    ..Definition::TRANSFORM
};
