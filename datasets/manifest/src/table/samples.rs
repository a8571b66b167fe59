//! Converts segments given in samples to seconds, which needs each recording's sample rate.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use itertools::{Itertools, izip};
use rayon::prelude::*;
use wavefeed_dsp::AudioReader;
use wavefeed_files::{File, UnlessOutage};
use wavefeed_tensor::AudioRef;

use super::{Table, references};
use crate::error::Result;

/// Restricts each row's references to its range of samples, if it has one.
///
/// A recording that cannot be opened is left whole, since a build rejects it anyway.
pub(crate) fn cut(table: &mut Table, ranges: &[Option<(f64, f64)>]) -> Result<()> {
    let Some(audio) = table.get("audio").filter(|_| table.has_audio()).cloned() else {
        return Ok(());
    };
    let paths = references::field(&audio, "path").as_string::<i32>();
    let needed =
        izip!(paths, ranges).filter_map(|(path, range)| range.and(path)).unique().collect_vec();
    let rate = |path| -> Result<_> {
        let Some(file) = File::open(Path::new(path)).ok_unless_outage()? else { return Ok(None) };
        let (watch, reader) = (file.watch(), AudioReader::open(file, None));
        watch.check()?;
        Ok(reader.ok().map(|reader| (path, f64::from(reader.rate()))))
    };
    let rates = needed.into_par_iter().map(rate).filter_map(Result::transpose);
    let rates = rates.collect::<Result<HashMap<&str, f64>>>()?;
    let seconds = |samples: fn((f64, f64)) -> f64| -> Float64Array {
        izip!(paths, ranges)
            .map(|(path, range)| Some(samples((*range)?) / rates.get(path?)?))
            .collect()
    };
    let (start, length) = (seconds(|(start, _)| start), seconds(|(start, stop)| stop - start));

    let duration = match table.get("duration").and_then(|stated| stated.as_primitive_opt()) {
        Some::<&Float64Array>(stated) => {
            izip!(&length, stated).map(|(length, stated)| length.or(stated)).collect()
        }
        None => length.clone(),
    };
    let (start, length): (ArrayRef, ArrayRef) = (Arc::new(start), Arc::new(length));
    for column in table.columns.values_mut().filter(|column| AudioRef::is_type(column.data_type()))
    {
        *column = references::with(
            &references::with(column, "start", start.clone())?,
            "duration",
            length.clone(),
        )?;
    }
    table.set("start", start);
    table.set("duration", Arc::new(duration));
    Ok(())
}
