//! One pass over the rows of a new version, which hashes them and cuts them into fragments.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::row::Rows;
use rayon::prelude::*;
use wavefeed_spool::{Spool, part_bytes};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_128};

use crate::contents::{ids, payload_bytes, row_seconds};
use crate::digest::encode;
use crate::error::Result;

/// A column's hash is that of the hashes of runs of this many rows. Changing this changes every
/// stored digest.
const DIGEST_ROWS: usize = 16_384;

/// What Lance stores for a row besides its values, roughly.
const ROW_OVERHEAD_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// The hash of each column.
    pub(crate) columns: Vec<u128>,
    /// The rows and the hash of each fragment.
    pub(crate) fragments: Vec<(Range<usize>, u128)>,
    pub(crate) seconds: f64,
    /// The bytes of the payloads.
    pub(crate) bytes: u64,
}

impl Survey {
    pub(crate) fn of(rows: &Spool) -> Result<Self> {
        let (mut survey, mut cutter, mut first) = (Self::default(), Cutter::default(), 0);
        let mut hashers = vec![<(RunHasher, RunHasher)>::default(); rows.schema().fields().len()];
        for part in rows.parts() {
            let part = part?;
            let encoded = part.columns().par_iter().map(encode).collect::<Result<Vec<_>, _>>()?;
            let known = cutter.ends.len();
            cutter.add(&part, &encoded, first);
            let digest_ends = (first + 1).next_multiple_of(DIGEST_ROWS)..;
            hashers.par_iter_mut().zip(&encoded).for_each(|((whole, fragments), values)| {
                whole.add(values, first, digest_ends.clone().step_by(DIGEST_ROWS));
                fragments.add(values, first, cutter.ends[known..].iter().copied());
            });
            survey.seconds = row_seconds(&part).iter().fold(survey.seconds, |sum, it| sum + it);
            survey.bytes += payload_bytes(&part);
            first += part.num_rows();
        }

        let mut ends = cutter.ends;
        ends.extend((ends.last().copied().unwrap_or(0) < first).then_some(first));
        let mut texts = vec![String::new(); ends.len()];
        for ((whole, fragments), field) in hashers.into_iter().zip(rows.schema().fields()) {
            survey.columns.push(xxh3_128(bytemuck::cast_slice(&whole.finish())));
            for (text, hash) in texts.iter_mut().zip(fragments.finish()) {
                *text += &format!("{:?} {} {hash:x}\n", field.name(), field.data_type());
            }
        }
        let starts = [0].into_iter().chain(ends.iter().copied());
        let ranges = starts.zip(&ends).map(|(start, &end)| start..end);
        survey.fragments = ranges.zip(texts.iter().map(|text| xxh3_128(text.as_bytes()))).collect();
        Ok(survey)
    }
}

/// Ends fragments at rows that their ids choose. An edit, a new row or a removed one then changes
/// its own fragment, and seldom moves the ends of others.
#[derive(Default)]
struct Cutter {
    ends: Vec<usize>,
    /// The size of the open fragment.
    bytes: usize,
}

impl Cutter {
    /// Adds a part, whose first row has the position `first`.
    fn add(&mut self, part: &RecordBatch, encoded: &[Rows], first: usize) {
        // By default a fragment has 4 to 32 MiB in memory, and 12 on average.
        let typical = part_bytes() / 16;
        for (row, id) in ids(part).enumerate() {
            let values = encoded.iter().map(|column| column.row_len(row));
            let bytes = ROW_OVERHEAD_BYTES + values.sum::<usize>();
            self.bytes += bytes;
            let is_chosen = xxh3_64(id.as_bytes()) % (typical as u64) < bytes as u64;
            if self.bytes >= 4 * typical || self.bytes >= typical / 2 && is_chosen {
                self.ends.push(first + row + 1);
                self.bytes = 0;
            }
        }
    }
}

/// Hashes consecutive runs of one column's rows.
#[derive(Clone, Default)]
struct RunHasher {
    finished: Vec<u128>,
    open: Option<Xxh3Default>,
}

impl RunHasher {
    /// Adds rows from the position `first` on. A run ends before each of the positions `ends`.
    fn add(&mut self, values: &Rows, first: usize, ends: impl Iterator<Item = usize>) {
        let mut ends = ends.peekable();
        for (value, next) in values.iter().zip(first + 1..) {
            self.open.get_or_insert_default().update(value.data());
            if ends.next_if_eq(&next).is_some() {
                self.finished.extend(self.open.take().map(|run| run.digest128()));
            }
        }
    }

    fn finish(mut self) -> Vec<u128> {
        self.finished.extend(self.open.map(|run| run.digest128()));
        self.finished
    }
}
