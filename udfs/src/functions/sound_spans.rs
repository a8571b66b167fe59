use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use wavefeed_dsp::Powers;
use wavefeed_tensor::{AudioRef, Fault};

use super::segment::narrow;
use crate::audio::Recordings;
use crate::function::{Call, Definition, Group, Param, Returns, Value};

pub(super) const TOP_DB: Param = Param::number(
    "top_db",
    1.0,
    200.0,
    "Silence is this many dB or more below the loud level. By default, it is what is within 6 dB \
     of the noise floor, but from 20 to 40 dB below the loud level.",
)
.optional();

pub(super) static SOUND_SPANS: Definition = Definition {
    name: "sound_spans",
    group: Group::Measure,
    doc: "The parts of audio that are not silent, as a list of `{start, duration}` in seconds. \
          The level is measured in 10 ms windows, and a pause is at least 50 ms. The *loud level* \
          is that of the loudest window once the top 1%, or at most 3 s, are set aside. A \
          reference is read in chunks, so a recording may have any length.",
    example: "sound_spans(audio, top_db => 30)",
    params: &[Param::tensor_or_audio("audio", "A reference or a waveform."), TOP_DB],
    returns: Returns::Array(|_, _| Ok(DataType::List(item()))),
    run,
    ..Definition::TRANSFORM
};

/// About this many samples are in memory at a time.
const CHUNK_SAMPLES: usize = 1 << 19;

fn fields() -> Fields {
    ["start", "duration"]
        .map(|name| Field::new(name, DataType::Float64, true))
        .into_iter()
        .collect()
}

fn item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(fields()), true))
}

fn run<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let recordings = &call.context.recordings;
    let (powers, rate) = match call.audio("audio")? {
        Some(audio) if audio.extension.is_composite() => of_composite(recordings, audio)?,
        Some(audio) => of_recording(recordings, audio)?,
        None => {
            let x = call.waveform("audio")?;
            let mut powers = Powers::new(x.format.rate);
            powers.add(x.signal());
            (powers, x.format.rate)
        }
    };
    let spans = powers.sounding(call.optional("top_db"));
    let seconds = |frames: usize| frames as f64 / f64::from(rate);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Float64Array::from_iter_values(spans.iter().map(|span| seconds(span.start)))),
        Arc::new(Float64Array::from_iter_values(spans.iter().map(|span| seconds(span.len())))),
    ];
    let (offsets, spans) =
        (OffsetBuffer::from_lengths([spans.len()]), StructArray::new(fields(), columns, None));
    Ok(Value::Array(Arc::new(ListArray::new(item(), offsets, Arc::new(spans), None))))
}

fn chunk_frames(powers: &Powers, channels: usize) -> usize {
    (CHUNK_SAMPLES / channels).max(1).next_multiple_of(powers.window())
}

/// Measures at the recording's own rate, even if the reference requests another.
fn of_recording(recordings: &Recordings, audio: AudioRef<'_>) -> Result<(Powers, u32), Fault> {
    let mut span = recordings.open(audio)?;
    let (mut powers, rate) = (Powers::new(span.rate()), span.rate());
    let chunk = chunk_frames(&powers, span.channels());
    for first in (0..span.frames).step_by(chunk) {
        powers.add(span.read(first..first + chunk as u64)?.signal());
    }
    recordings.close(span);
    Ok((powers, rate))
}

fn of_composite(recordings: &Recordings, audio: AudioRef<'_>) -> Result<(Powers, u32), Fault> {
    let Some(format) = recordings.format(&audio)? else {
        // Decoding gives the error of the file that is unreadable.
        recordings.decode(audio.clone())?;
        return Err(Fault::invalid(format!("{audio} changed while it was read")));
    };
    let mut powers = Powers::new(format.rate);
    let chunk = chunk_frames(&powers, format.channels);
    // The last chunk takes the remainder, which alone might be less than a sample of the files.
    let chunks = (format.frames / chunk).max(1);
    for index in 0..chunks {
        let duration = (index + 1 < chunks).then(|| format.seconds_of(chunk));
        let part = narrow(audio.clone(), format.seconds_of(index * chunk), duration);
        powers.add(recordings.decode(part)?.signal());
    }
    Ok((powers, format.rate))
}
