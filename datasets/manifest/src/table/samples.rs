//! Converts segments given in samples to seconds, which needs each recording's sample rate.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use itertools::izip;
use wavefeed_tensor::AudioRef;

use super::{Table, headers, references};
use crate::error::Result;

/// Restricts each row's references to its range of samples, if it has one.
///
/// A recording that cannot be opened is left whole, since a build rejects it anyway.
pub(crate) fn cut(table: &mut Table, ranges: &[Option<(f64, f64)>]) -> Result<()> {
    if !table.has_audio() {
        return Ok(());
    }
    let rates = headers::rates(table, |row| ranges[row].is_some())?;
    let seconds = |samples: fn((f64, f64)) -> f64| -> Float64Array {
        izip!(ranges, &rates).map(|(range, rate)| Some(samples((*range)?) / rate?)).collect()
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
