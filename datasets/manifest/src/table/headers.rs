//! Reads the sample rate or the length of a row's recording from its header.

use std::collections::HashMap;
use std::io::Cursor;
use std::path::Path;

use arrow::array::Float64Array;
use rayon::prelude::*;
use wavefeed_dsp::AudioReader;
use wavefeed_files::{File, UnlessOutage};
use wavefeed_tensor::{AudioColumn, AudioRef, Deflated};

use super::{Table, times};
use crate::error::Result;

fn audio_of(table: &Table) -> Option<AudioColumn<'_>> {
    AudioColumn::new(table.get("audio")?)
}

/// Opens a recording and measures it. Returns `None` if it is unreadable, which a build reports.
fn measure(
    audio: &AudioRef<'_>,
    quantity: fn(&mut AudioReader) -> Option<f64>,
) -> Result<Option<f64>> {
    let file = File::open_member(Path::new(&*audio.path), audio.offset.zip(audio.size));
    let Some(file) = file.ok_unless_outage()?.filter(|_| audio.row.is_none()) else {
        return Ok(None);
    };
    let (watch, stream) = (file.watch(), audio.stream.map(|stream| stream as usize));
    let mut reader = match audio.extension.deflated {
        Some(Deflated { size, crc32 }) => {
            let bytes = file.inflate(size, crc32).ok_unless_outage()?;
            bytes.and_then(|bytes| AudioReader::open(Cursor::new(bytes), stream).ok())
        }
        None => AudioReader::open(file, stream).ok(),
    };
    let value = reader.as_mut().and_then(quantity);
    watch.check()?;
    Ok(value)
}

/// The length of a row's whole recording.
pub(super) fn seconds(table: &Table, row: usize) -> Result<Option<f64>> {
    let Some(audio) = audio_of(table) else { return Ok(None) };
    let Some(audio) = audio.get(row) else { return Ok(None) };
    measure(&audio, |reader| Some(reader.frames().ok()? as f64 / f64::from(reader.rate())))
}

/// The sample rate of each row for which `is_needed` holds. Each recording is opened once.
pub(super) fn rates(table: &Table, is_needed: impl Fn(usize) -> bool) -> Result<Float64Array> {
    let Some(column) = audio_of(table) else { return Ok(Float64Array::new_null(table.rows)) };
    let needed = || (0..table.rows).map(|row| column.get(row).filter(|_| is_needed(row)));
    if needed().flatten().any(|audio| audio.row.is_some()) {
        let stated = ["sampling_rate", "sample_rate"].into_iter().find(|name| table.has(name));
        let problem = "times in samples need a column `sampling_rate` when the audio is embedded";
        return times::seconds(table, stated.ok_or_else(|| table.invalid(problem))?);
    }
    let recordings: HashMap<_, _> = needed()
        .flatten()
        .map(|audio| ((audio.path.clone(), audio.offset, audio.stream), audio))
        .collect();
    let rate = |(key, audio)| Ok((key, measure(&audio, |reader| Some(reader.rate().into()))?));
    let rates = recordings.into_par_iter().map(rate).collect::<Result<HashMap<_, _>>>()?;
    let rate_of = |audio: AudioRef<'_>| *rates.get(&(audio.path, audio.offset, audio.stream))?;
    Ok(needed().map(|audio| audio.and_then(rate_of)).collect())
}
