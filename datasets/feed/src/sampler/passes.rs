//! An epoch's rows as passes over the data, and how passes become one order.

use std::ops::Range;

use rand::Rng;

use super::Placement;

/// Distinct rows that come in any order within one span of an epoch. The epoch lasts from 0 to 1.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    /// In their order in storage, if the feed makes large reads.
    pub(super) rows: Vec<u32>,
    pub(super) span: Range<f64>,
}

impl Pass {
    pub(super) fn whole(rows: Vec<u32>) -> Self {
        Self { rows, span: 0.0..1.0 }
    }

    /// A pass for the first occurrence of each drawn row, one for the second, and so on.
    pub(super) fn layers(drawn: &[u32], placement: &Placement) -> Vec<Self> {
        let (mut counts, mut layers) = (vec![0_u32; placement.bytes.len()], Vec::new());
        drawn.iter().for_each(|&row| counts[row as usize] += 1);
        for row in placement.rows() {
            let count = counts[row as usize] as usize;
            layers.resize_with(layers.len().max(count), || Self::whole(Vec::new()));
            layers[..count].iter_mut().for_each(|layer| layer.rows.push(row));
        }
        layers
    }
}

/// Gives each row a random time in its span, and sorts the rows by that.
pub(super) fn in_turn<'a>(
    runs: impl IntoIterator<Item = (&'a [u32], Range<f64>)>,
    rng: &mut impl Rng,
) -> Vec<u32> {
    let mut timed = Vec::new();
    for (rows, span) in runs {
        timed.extend(rows.iter().map(|&row| Timed::new(&span, rng.random(), row)));
    }
    Timed::sorted(timed)
}

/// Spreads each pass's rows evenly over its span, in their order.
pub(super) fn evenly(passes: &[Pass]) -> Vec<u32> {
    let timed = passes.iter().flat_map(|Pass { rows, span }| {
        let fraction = |index: usize| (index as f64 + 0.5) / rows.len() as f64;
        rows.iter().enumerate().map(move |(index, &row)| Timed::new(span, fraction(index), row))
    });
    Timed::sorted(timed.collect())
}

/// A time in fixed point, and a row.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Timed(u32, u32);

impl Timed {
    /// The time is below the span's end, so that one pass ends before the next begins.
    fn new(span: &Range<f64>, fraction: f64, row: u32) -> Self {
        let [start, end] = [span.start, span.end].map(|time| (time * f64::from(u32::MAX)) as u32);
        Self(start + (f64::from(end - start) * fraction) as u32, row)
    }

    fn sorted(mut all: Vec<Self>) -> Vec<u32> {
        all.sort_unstable();
        all.iter().map(|timed| timed.1).collect()
    }
}
