//! Reads contiguous packets whose sizes are listed in CAF's packet table.

use std::ops::Range;

use super::codec::Codec;
use super::packet::{Packet, Packets};
use crate::decode::error::{Result, damaged};
use crate::decode::source::{Endian::Big, Source};

/// The offset of the sizes. Before them are the counts of packets, frames, delay and padding.
const FIRST_SIZE: u64 = 24;
/// The most bytes that a size takes, at seven bits each.
const MAX_SIZE_BYTES: usize = 4;

pub(super) struct Table {
    table: Source,
    data: Source,
    packets_left: u64,
    table_offset: u64,
    data_offset: u64,
}

impl Table {
    pub(super) fn new(table: Source, data: Source) -> Self {
        Self { table, data, packets_left: 0, table_offset: 0, data_offset: 0 }
    }
}

impl Packets for Table {
    fn rewind(&mut self) -> Result<()> {
        self.packets_left = self.table.uint::<8>(0, Big)?;
        (self.table_offset, self.data_offset) = (FIRST_SIZE, 0);
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Packet<'_>>> {
        let Some(packets_left) = self.packets_left.checked_sub(1) else { return Ok(None) };
        let mismatch = || damaged("its packet table does not match its audio");
        let digits = self.table.up_to(self.table_offset, MAX_SIZE_BYTES)?;
        let digits =
            &digits[..=digits.iter().position(|&digit| digit < 0x80).ok_or_else(mismatch)?];
        let size = digits.iter().fold(0, |size, digit| size << 7 | usize::from(digit & 0x7f));
        let data = self.data.up_to(self.data_offset, size)?;
        if size == 0 || data.len() < size {
            return Err(mismatch());
        }
        self.packets_left = packets_left;
        self.table_offset += digits.len() as u64;
        self.data_offset += size as u64;
        Ok(Some(Packet { data, frames: None, timestamp: None }))
    }

    fn valid_range(&mut self, decoded: u64, _: &Codec) -> Result<Range<u64>> {
        let (frames, delay) = (self.table.uint::<8>(8, Big)?, self.table.uint::<4>(16, Big)?);
        Ok(delay..if frames == 0 { decoded } else { delay.saturating_add(frames) })
    }
}
