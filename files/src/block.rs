//! Memory that a disk takes directly.
//!
//! It is mapped here and used again, because an allocator splits the huge pages that pass through
//! it. Blocks would soon lie in scattered pages of 4 KiB, which some disks take half as fast.

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use memmap2::MmapMut;

use crate::{locked, os};

/// The most blocks that wait to be used again.
const MOST_SPARE: usize = 16;

static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// One huge page, where the system has them, filled from its start.
#[derive(Debug)]
pub(crate) struct Block {
    memory: MmapMut,
    filled: Range<usize>,
}

impl Block {
    pub(crate) const SIZE: usize = 2 << 20;

    pub(crate) fn new() -> io::Result<Self> {
        let spare = locked(&SPARE).pop();
        let memory = spare.map_or_else(Self::map, Ok)?;
        let start = memory.as_ptr().align_offset(Self::SIZE);
        Ok(Self { memory, filled: start..start })
    }

    /// Takes as many bytes as fit, and returns the rest.
    pub(crate) fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(Self::SIZE - self.filled.len()));
        self.memory[self.filled.end..][..taken.len()].copy_from_slice(taken);
        self.filled.end += taken.len();
        rest
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.memory[self.filled.clone()]
    }

    /// Leaves its memory for a later block.
    pub(crate) fn recycle(self) {
        let mut spare = locked(&SPARE);
        if spare.len() < MOST_SPARE {
            spare.push(self.memory);
        }
    }

    /// Twice the size holds a whole huge page wherever it lies. The rest is never touched.
    fn map() -> io::Result<MmapMut> {
        let memory = MmapMut::map_anon(2 * Self::SIZE)?;
        os::advise_huge_pages(&memory);
        Ok(memory)
    }
}
