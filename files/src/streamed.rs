//! A file that goes to the disk as it is written, past the page cache.
//!
//! Filling the cache can cost a build a fifth of its time, and more once the system must find fresh
//! memory for it. It also pushes out the audio that is yet to be read.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{io, mem, panic};

use aligned_vec::{AVec, ConstAlign};
use rustix::fs::{OFlags, fcntl_setfl};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::unconstrained;

/// A disk takes only whole pages, from memory that begins at one.
const PAGE: usize = 4096;

const BLOCK: usize = 2 << 20;

/// A disk's own cache is emptied this often. Emptying much at once would hold up the reads of audio
/// for longer than they are asked ahead, and leave the cores idle at the end.
const SYNC_EVERY: u64 = 8 * BLOCK as u64;

/// The blocks of all files that may be on their way: enough to outlast a short stall of the disk.
static ROOM: Semaphore = Semaphore::const_new(16);

type Block = AVec<u8, ConstAlign<PAGE>>;

/// A block that holds its room until it is written.
type Sent = (Block, SemaphorePermit<'static>);

#[derive(Debug)]
pub(crate) struct Streamed {
    filling: Block,
    /// The way to the thread that waits for the disk, until it has ended.
    writer: Option<(Sender<Sent>, JoinHandle<io::Result<File>>)>,
}

impl Streamed {
    /// The file must be empty.
    pub(crate) fn new(file: File) -> io::Result<Self> {
        let (full, blocks) = mpsc::channel();
        let thread = thread::Builder::new().spawn(|| write_blocks(file, blocks))?;
        Ok(Self { filling: Block::with_capacity(PAGE, BLOCK), writer: Some((full, thread)) })
    }

    /// A failure may show only at a later call.
    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(rest_of_block) = bytes.split_off(..BLOCK - self.filling.len()) {
            self.filling.extend_from_slice(rest_of_block);
            self.send()?;
            self.filling.reserve_exact(BLOCK);
        }
        self.filling.extend_from_slice(bytes);
        Ok(())
    }

    /// Returns once all that was appended is safe on the disk.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.send()?;
        self.join()?.sync_data()
    }

    fn send(&mut self) -> io::Result<()> {
        let room = pollster::block_on(unconstrained(ROOM.acquire())).map_err(io::Error::other)?;
        let block = mem::replace(&mut self.filling, Block::new(PAGE));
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
}

impl Drop for Streamed {
    /// Waits for the file to close, so that removing it frees its space.
    fn drop(&mut self) {
        let _ = self.join();
    }
}

fn write_blocks(file: File, blocks: Receiver<Sent>) -> io::Result<File> {
    let mut size = 0;
    for (block, room) in blocks {
        write_block(&file, &block, size)?;
        size += block.len() as u64;
        drop((block, room));
        if size.is_multiple_of(SYNC_EVERY) {
            file.sync_data()?;
        }
    }
    Ok(file)
}

fn write_block(file: &File, block: &Block, offset: u64) -> io::Result<()> {
    let write = |flags| {
        fcntl_setfl(file, flags)?;
        file.write_all_at(block, offset)
    };
    match write(OFlags::DIRECT) {
        // The last block is seldom whole pages, and some file systems know no other way.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => write(OFlags::empty()),
        written => written,
    }
}
