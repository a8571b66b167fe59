//! The sizes of rows, and their order in storage.

/// What a row that is left to its batch counts for in an extent.
const UNFETCHED_ROW_BYTES: f64 = (256 << 10) as f64;

#[derive(Debug)]
pub(crate) struct Placement {
    /// Each row's bytes, or 0 if its batch reads it, as for a crop of a long recording.
    pub(crate) bytes: Vec<u32>,
    /// The rows in the order of their payloads, unless the query's order is close to that.
    pub(crate) order: Option<Vec<u32>>,
    /// A hash of `order`.
    pub(crate) digest: Option<String>,
}

impl Placement {
    pub(crate) fn mean_bytes(&self) -> f64 {
        self.bytes.iter().copied().map(f64::from).sum::<f64>() / self.bytes.len() as f64
    }

    /// The row at this position in storage.
    pub(super) fn row_at(&self, position: u32) -> u32 {
        self.order.as_ref().map_or(position, |order| order[position as usize])
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = u32> {
        (0..self.bytes.len() as u32).map(|position| self.row_at(position))
    }

    pub(super) fn weight(&self, row: u32) -> f64 {
        match self.bytes[row as usize] {
            0 => UNFETCHED_ROW_BYTES,
            bytes => bytes.into(),
        }
    }

    /// Cuts rows into runs of about `bytes`. The first run has only this fraction of that.
    pub(super) fn extents<'a>(&self, rows: &'a [u32], bytes: f64, first: f64) -> Vec<&'a [u32]> {
        let mut room = first * bytes;
        let is_last = |&row: &u32| {
            room -= self.weight(row);
            let is_full = room <= 0.0;
            room = if is_full { (room + bytes).max(0.0) } else { room };
            is_full
        };
        let ends =
            rows.iter().map(is_last).zip(1..).filter_map(|(is_last, end)| is_last.then_some(end));
        let mut start = 0;
        let runs =
            ends.chain([rows.len()]).map(|end| &rows[std::mem::replace(&mut start, end)..end]);
        runs.filter(|run| !run.is_empty()).collect()
    }
}
