//! Reads the sample rate or the length of a row's recording from its header.

use std::io::Cursor;
use std::path::Path;

use arrow::array::{Array, ArrayRef, Float64Array};
use foldhash::HashMap;
use rayon::prelude::*;
use wavefeed_dsp::AudioReader;
use wavefeed_files::{File, UnlessOutage};
use wavefeed_tensor::{AudioColumn, AudioRef, Deflated};

use super::{Table, times};
use crate::error::Result;
use crate::parted::{Numbers, Parted, digest};

/// How many recordings' rates are remembered, so that the later segments of one need not open it.
const MAX_KNOWN_RATES: usize = 1 << 20;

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
pub(super) fn seconds(audio: &Parted<ArrayRef>, row: usize) -> Result<Option<f64>> {
    let (references, row) = audio.at(row)?;
    let Some(audio) = AudioColumn::new(&references).and_then(|column| column.get(row)) else {
        return Ok(None);
    };
    measure(&audio, |reader| Some(reader.frames().ok()? as f64 / f64::from(reader.rate())))
}

/// The sample rate of each row that has a number of `samples`.
pub(super) fn rates(table: &Table, samples: &Numbers) -> Result<Numbers> {
    let Some(audio) = table.audio() else { return Ok(Numbers::nulls(&table.parts)) };
    let rows = audio.zip(samples);
    if rows.any(|part| needed(&part).flatten().any(|audio| audio.row.is_some()))? {
        let stated = ["sampling_rate", "sample_rate"].into_iter().find(|name| table.has(name));
        let problem = "times in samples need a column `sampling_rate` when the audio is embedded";
        return times::seconds(table, stated.ok_or_else(|| table.invalid(problem))?);
    }
    let key = |audio: &AudioRef<'_>| (digest(&audio.path), audio.offset, audio.stream);
    let mut rates = HashMap::default();
    rows.store_in_order(|part| {
        if rates.len() > MAX_KNOWN_RATES {
            rates.clear();
        }
        let recordings = needed(&part).flatten().map(|audio| (key(&audio), audio));
        let unknown: HashMap<_, _> =
            recordings.filter(|(key, _)| !rates.contains_key(key)).collect();
        let rate = |(key, audio)| Ok((key, measure(&audio, |reader| Some(reader.rate().into()))?));
        rates.extend(unknown.into_par_iter().map(rate).collect::<Result<Vec<_>>>()?);
        Ok(needed(&part).map(|audio| *rates.get(&key(&audio?))?).collect::<Float64Array>())
    })
}

fn needed(part: &(ArrayRef, Float64Array)) -> impl Iterator<Item = Option<AudioRef<'_>>> {
    let (column, samples) = (AudioColumn::new(&part.0), &part.1);
    (0..samples.len()).map(move |row| column.filter(|_| samples.is_valid(row))?.get(row))
}
