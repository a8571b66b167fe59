//! Converts segments given in samples to seconds, which needs each recording's sample rate.

use wavefeed_tensor::AudioRef;

use super::{Table, headers, references};
use crate::error::Result;
use crate::parted::{Column, Numbers};

/// Restricts each row's references to its range of samples, if it has one.
///
/// A recording that cannot be opened is left whole, since a build rejects it anyway.
pub(crate) fn cut(table: &mut Table, ranges: &[Option<(f64, f64)>]) -> Result<()> {
    if !table.has_audio() {
        return Ok(());
    }
    let samples = |of_range: fn((f64, f64)) -> f64| {
        Numbers::of_whole(&table.parts, ranges.iter().map(|range| range.map(of_range)).collect())
    };
    let (start, length) = (samples(|(start, _)| start), samples(|(start, stop)| stop - start));
    let rates = headers::rates(table, &start)?;
    let [start, length] = [start, length]
        .map(|samples| samples.combine(&rates, |samples, rate| Some(samples? / rate?)));

    let duration = match table.get("duration").and_then(Column::numbers) {
        Some(stated) => length.combine(&stated, Option::or),
        None => length.clone(),
    };
    for column in table.columns.values_mut().filter(|column| AudioRef::is_type(column.data_type()))
    {
        *column = references::with_times(column, start.clone(), length.clone());
    }
    table.set("start", start);
    table.set("duration", duration);
    Ok(())
}
