//! Writes a file with direct I/O on a background thread, bypassing the page cache.
//!
//! Filling the page cache can take a fifth of a build's time, and more when the system must reclaim
//! memory. It also evicts audio that the build has yet to read.

use std::fs::File;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{io, panic};

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::unconstrained;

use crate::block::Block;
use crate::os;

/// The disk's write cache is flushed after this many bytes. One large flush would stall audio reads
/// for longer than prefetching covers, and leave the cores idle at the end of a build.
const SYNC_EVERY: u64 = 8 * Block::SIZE as u64;

/// Limits the blocks in flight across all files. The limit is enough to absorb a short disk stall.
static IN_FLIGHT: Semaphore = Semaphore::const_new(16);

/// A block with its permit, which is released once the block is written.
type QueuedBlock = (Block, SemaphorePermit<'static>);

#[derive(Debug)]
pub(crate) struct DirectWriter {
    filling: Option<Block>,
    /// The channel to the writer thread, and the thread's handle. `None` once it has been joined.
    writer: Option<(Sender<QueuedBlock>, JoinHandle<io::Result<File>>)>,
}

impl DirectWriter {
    /// The file must be empty.
    pub(crate) fn new(file: File) -> io::Result<Self> {
        let (sender, blocks) = mpsc::channel();
        let thread = thread::Builder::new().spawn(|| write_blocks(file, blocks))?;
        Ok(Self { filling: None, writer: Some((sender, thread)) })
    }

    /// A write error may be reported only by a later call.
    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let block = self.filling.take().map_or_else(Block::new, Ok);
            // If this failed, the file is missing bytes and must never be finished.
            let mut block = block.inspect_err(|_| self.abort())?;
            bytes = block.fill(bytes);
            match block.bytes().len() {
                Block::SIZE => self.send(block)?,
                _ => self.filling = Some(block),
            }
        }
        Ok(())
    }

    /// Returns once all appended bytes are durable.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.filling.take().map_or(Ok(()), |last| self.send(last))?;
        self.join()?.sync_data()
    }

    fn send(&mut self, block: Block) -> io::Result<()> {
        let permit =
            pollster::block_on(unconstrained(IN_FLIGHT.acquire())).map_err(io::Error::other)?;
        let is_sent = self.writer.as_ref().is_some_and(|(to, _)| to.send((block, permit)).is_ok());
        // The writer thread closes the channel only on an error, which `join` returns.
        if is_sent { Ok(()) } else { self.join().map(drop) }
    }

    fn join(&mut self) -> io::Result<File> {
        let (sender, thread) =
            self.writer.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        drop(sender);
        thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    }

    /// Waits until the file is closed, so that removing the file frees its space.
    fn abort(&mut self) {
        if let Some((sender, thread)) = self.writer.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl Drop for DirectWriter {
    fn drop(&mut self) {
        self.abort();
    }
}

fn write_blocks(file: File, blocks: Receiver<QueuedBlock>) -> io::Result<File> {
    let mut size = 0;
    for (block, permit) in blocks {
        os::write_direct(&file, block.bytes(), size)?;
        size += block.bytes().len() as u64;
        block.recycle();
        drop(permit);
        if size.is_multiple_of(SYNC_EVERY) {
            file.sync_data()?;
        }
    }
    Ok(file)
}
