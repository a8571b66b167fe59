//! A file that goes to the disk as it is written, past the page cache.
//!
//! Filling the cache can cost a build a fifth of its time, and more once the system must find fresh
//! memory for it. It also pushes out the audio that is yet to be read.

use std::fs::File;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{io, panic};

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::unconstrained;

use crate::block::Block;
use crate::os;

/// A disk's own cache is emptied this often. Emptying much at once would hold up the reads of audio
/// for longer than read-ahead covers, and leave the cores idle at the end.
const SYNC_EVERY: u64 = 8 * Block::SIZE as u64;

/// The blocks of all files that may be on their way: enough to outlast a short stall of the disk.
static ROOM: Semaphore = Semaphore::const_new(16);

/// A block that holds its room until it is written.
type Sent = (Block, SemaphorePermit<'static>);

#[derive(Debug)]
pub(crate) struct Streamed {
    filling: Option<Block>,
    /// The way to the thread that waits for the disk, until it has ended.
    writer: Option<(Sender<Sent>, JoinHandle<io::Result<File>>)>,
}

impl Streamed {
    /// The file must be empty.
    pub(crate) fn new(file: File) -> io::Result<Self> {
        let (full, blocks) = mpsc::channel();
        let thread = thread::Builder::new().spawn(|| write_blocks(file, blocks))?;
        Ok(Self { filling: None, writer: Some((full, thread)) })
    }

    /// A failure may show only at a later call.
    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let block = self.filling.take().map_or_else(Block::new, Ok);
            // Bytes are now missing, so the file must never be finished.
            let mut block = block.inspect_err(|_| self.give_up())?;
            bytes = block.fill(bytes);
            match block.bytes().len() {
                Block::SIZE => self.send(block)?,
                _ => self.filling = Some(block),
            }
        }
        Ok(())
    }

    /// Returns once all that was appended is safe on the disk.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.filling.take().map_or(Ok(()), |last| self.send(last))?;
        self.join()?.sync_data()
    }

    fn send(&mut self, block: Block) -> io::Result<()> {
        let room = pollster::block_on(unconstrained(ROOM.acquire())).map_err(io::Error::other)?;
        let is_sent = self.writer.as_ref().is_some_and(|(to, _)| to.send((block, room)).is_ok());
        // The thread hangs up only when it has failed, and will say why.
        if is_sent { Ok(()) } else { self.join().map(drop) }
    }

    fn join(&mut self) -> io::Result<File> {
        let (full, thread) =
            self.writer.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        drop(full);
        thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    }

    /// Waits for the file to close, so that removing it frees its space.
    fn give_up(&mut self) {
        if let Some((full, thread)) = self.writer.take() {
            drop(full);
            let _ = thread.join();
        }
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        self.give_up();
    }
}

fn write_blocks(file: File, blocks: Receiver<Sent>) -> io::Result<File> {
    let mut size = 0;
    for (block, room) in blocks {
        os::write_past_cache(&file, block.bytes(), size)?;
        size += block.bytes().len() as u64;
        block.recycle();
        drop(room);
        if size.is_multiple_of(SYNC_EVERY) {
            file.sync_data()?;
        }
    }
    Ok(file)
}
