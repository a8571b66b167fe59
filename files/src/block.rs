//! Memory that a disk takes directly.
//!
//! It is mapped here and used again, because an allocator splits the huge pages that pass through
//! it. After a few seconds every block would be hundreds of pieces, which some disks take half as fast.

use std::io;
use std::sync::Mutex;

use memmap2::{Advice, MmapMut};

use crate::locked;

/// The most blocks that wait to be used again.
const MOST_SPARE: usize = 16;

static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// One huge page, where the system has them, filled from its start.
#[derive(Debug)]
pub(crate) struct Block {
    memory: MmapMut,
    len: usize,
}

impl Block {
    pub(crate) const SIZE: usize = 2 << 20;

    pub(crate) fn new() -> io::Result<Self> {
        let spare = locked(&SPARE).pop();
        Ok(Self { memory: spare.map_or_else(Self::map, Ok)?, len: 0 })
    }

    /// Takes as many bytes as fit, and returns the rest.
    pub(crate) fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(Self::SIZE - self.len));
        self.memory[self.len..][..taken.len()].copy_from_slice(taken);
        self.len += taken.len();
        rest
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.memory[..self.len]
    }

    /// Leaves its memory for a later block.
    pub(crate) fn recycle(self) {
        let mut spare = locked(&SPARE);
        if spare.len() < MOST_SPARE {
            spare.push(self.memory);
        }
    }

    fn map() -> io::Result<MmapMut> {
        let memory = MmapMut::map_anon(Self::SIZE)?;
        // It is only a hint.
        let _ = memory.advise(Advice::HugePage);
        Ok(memory)
    }
}
