//! Aligned buffers for direct I/O.
//!
//! Blocks are mapped here and reused, because an allocator splits the huge pages that it handles.
//! Blocks would soon consist of scattered 4 KiB pages, which some disks write at half the speed.

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use memmap2::MmapMut;

use crate::{locked, os};

/// The maximum number of blocks kept for reuse.
const MAX_SPARE: usize = 16;

static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// A buffer of one huge page (if the system has huge pages), filled from the start.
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

    /// Copies in as many bytes as fit, and returns the rest.
    pub(crate) fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(Self::SIZE - self.filled.len()));
        self.memory[self.filled.end..][..taken.len()].copy_from_slice(taken);
        self.filled.end += taken.len();
        rest
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.memory[self.filled.clone()]
    }

    /// Keeps the memory for reuse by a later block.
    pub(crate) fn recycle(self) {
        let mut spare = locked(&SPARE);
        if spare.len() < MAX_SPARE {
            spare.push(self.memory);
        }
    }

    /// Maps twice the size so that an aligned huge page always fits. The rest is never touched.
    fn map() -> io::Result<MmapMut> {
        let memory = MmapMut::map_anon(2 * Self::SIZE)?;
        os::advise_huge_pages(&memory);
        Ok(memory)
    }
}
