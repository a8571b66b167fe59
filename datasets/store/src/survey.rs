//! One pass over the rows of a new version, which hashes them and cuts them into fragments.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::HashSet;
use rayon::prelude::*;
use wavefeed_spool::{Spool, part_bytes, visit_ahead};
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
    /// The hashes of all fragments.
    pub(crate) hashes: HashSet<u128>,
    pub(crate) seconds: f64,
    /// The bytes of the payloads.
    pub(crate) bytes: u64,
}

impl Survey {
    pub(crate) fn of(rows: &Spool) -> Result<Self> {
        let (mut survey, mut cutter, mut first) = (Self::default(), Cutter::default(), 0);
        let mut hashers = vec![<(RunHasher, RunHasher)>::default(); rows.schema().fields().len()];
        let read = |index| -> Result<_> {
            let part = rows.part(index)?;
            let encoded = part.columns().par_iter().map(Encoded::of).collect::<Result<Vec<_>>>()?;
            Ok((part, encoded))
        };
        visit_ahead(rows.part_count(), read, |read| -> Result<()> {
            let (part, encoded) = read?;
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
            Ok(())
        })?;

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
        survey.hashes = survey.fragments.iter().map(|(_, hash)| *hash).collect();
        Ok(survey)
    }
}

/// A column in Arrow's row format, with all of its rows in one buffer.
struct Encoded(LargeBinaryArray);

impl Encoded {
    fn of(column: &ArrayRef) -> Result<Self> {
        let rows = encode(column)?;
        // Arrow gives up the buffer without a copy only below 2 GiB.
        Ok(Self(match rows.size() <= i32::MAX as usize {
            true => cast(&rows.try_into_binary()?, &DataType::LargeBinary)?.as_binary().clone(),
            false => LargeBinaryArray::from_iter_values(rows.iter()),
        }))
    }

    fn rows(&self) -> usize {
        self.0.len()
    }

    fn bytes(&self, rows: Range<usize>) -> &[u8] {
        let offsets = self.0.value_offsets();
        &self.0.value_data()[offsets[rows.start] as usize..offsets[rows.end] as usize]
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
    fn add(&mut self, part: &RecordBatch, encoded: &[Encoded], first: usize) {
        // By default a fragment has 4 to 32 MiB in memory, and 12 on average.
        let typical = part_bytes() / 16;
        for (row, id) in ids(part).enumerate() {
            let values = encoded.iter().map(|column| column.bytes(row..row + 1).len());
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
    fn add(&mut self, values: &Encoded, first: usize, ends: impl Iterator<Item = usize>) {
        let (rows, mut start) = (values.rows(), 0);
        for end in ends.map(|end| end - first).take_while(|&end| end <= rows) {
            let mut run = self.open.take().unwrap_or_default();
            run.update(values.bytes(start..end));
            self.finished.push(run.digest128());
            start = end;
        }
        if start < rows {
            self.open.get_or_insert_default().update(values.bytes(start..rows));
        }
    }

    fn finish(mut self) -> Vec<u128> {
        self.finished.extend(self.open.map(|run| run.digest128()));
        self.finished
    }
}
