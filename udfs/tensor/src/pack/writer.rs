//! Appends payloads to a new pack.

use std::io;
use std::path::{Path, PathBuf};

use wavefeed_dsp::FlacEncoder;
use wavefeed_files::NewFile;

use super::blocks::{self, Block, Codec};
use super::{Checksum, Location, PackId, Packs};
use crate::{Fault, Format, Tensor};

type Result<T> = std::result::Result<T, WriteError>;

/// A pack could not be written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct WriteError {
    /// The pack's file.
    pub path: PathBuf,
    /// The I/O error.
    pub cause: io::Error,
}

/// Writes a new pack. The file is created with the first payload, and is deleted if the writer is
/// dropped unfinished.
#[derive(Debug)]
pub struct PackWriter {
    pack: PackId,
    /// `None` if the bytes are only counted.
    path: Option<PathBuf>,
    file: Option<NewFile>,
    size: u64,
}

impl PackWriter {
    /// Begins a pack in a dataset's folder of packs.
    pub fn new(folder: &Path) -> Self {
        let pack = PackId::random();
        Self { pack, path: Some(folder.join(pack.file_name())), file: None, size: 0 }
    }

    /// Begins a pack that is never written, to learn the sizes of payloads.
    pub fn counting() -> Self {
        Self { pack: PackId::random(), path: None, file: None, size: 0 }
    }

    /// Appends a tensor's values as one payload. A stored tensor is read from `packs`.
    pub fn append<E: From<Fault> + From<WriteError>>(
        &mut self,
        tensor: &Tensor<'_>,
        packs: &Packs,
    ) -> std::result::Result<Location, E> {
        // A copy of what is compressed already needs no decoding and encoding.
        if let Some(payload) = tensor.payload().filter(|it| it.is_whole() && it.is_compressed()) {
            let location = Location { pack: self.pack, offset: self.size, ..payload.location };
            self.write(&packs.read_stored(&payload)?).map_err(|cause| self.failed(cause))?;
            return Ok(location);
        }
        let values = tensor.bytes(packs)?;
        let mut writer = self.begin_payload();
        writer.append(tensor.format(), &values)?;
        Ok(writer.finish()?)
    }

    /// Begins a payload that is written in chunks.
    pub fn begin_payload(&mut self) -> PayloadWriter<'_> {
        PayloadWriter {
            offset: self.size,
            pack: self,
            checksum: Checksum::default(),
            codec: Codec::Raw,
            encoder: None,
            blocks: Vec::new(),
            rest: Vec::new(),
        }
    }

    /// Bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Makes the pack durable and closes it. Nothing may refer to the pack before this returns.
    pub fn finish(mut self) -> Result<()> {
        self.file.take().map_or(Ok(()), NewFile::finish).map_err(|cause| self.failed(cause))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match (&mut self.file, &self.path) {
            (Some(file), _) => file.append(bytes)?,
            (unopened, Some(path)) => unopened.insert(NewFile::create(path)?).append(bytes)?,
            (None, None) => {}
        }
        self.size += bytes.len() as u64;
        Ok(())
    }

    fn failed(&self, cause: io::Error) -> WriteError {
        WriteError { path: self.path.clone().unwrap_or_default(), cause }
    }
}

/// A payload that is being appended in chunks.
pub struct PayloadWriter<'a> {
    pack: &'a mut PackWriter,
    offset: u64,
    checksum: Checksum,
    codec: Codec,
    /// For a compressed payload, its encoder and its length in frames.
    encoder: Option<(FlacEncoder, usize)>,
    blocks: Vec<Block>,
    /// The values that do not fill a block yet.
    rest: Vec<u8>,
}

impl PayloadWriter<'_> {
    /// Appends the next chunk of the values, all of which together have this format.
    pub fn append(&mut self, format: &Format, chunk: &[u8]) -> Result<()> {
        self.append_blocks(format, chunk).map_err(|cause| self.pack.failed(cause))
    }

    /// Abandons the payload. Its bytes are deleted if the pack has no others, and else stay unused.
    pub fn abandon(self) {
        if self.offset == 0 {
            (self.pack.file, self.pack.size) = (None, 0);
        }
    }

    /// Writes the last block and the index, and returns the payload's location.
    pub fn finish(mut self) -> Result<Location> {
        self.write_end().map_err(|cause| self.pack.failed(cause))
    }

    fn append_blocks(&mut self, format: &Format, mut chunk: &[u8]) -> io::Result<()> {
        self.checksum.add(chunk);
        self.codec = Codec::of(format);
        if self.codec != Codec::Raw && self.encoder.is_none() {
            self.encoder = Some((FlacEncoder::new(format.rate, format.channels)?, format.frames));
        }
        let size = self.codec.block_bytes();
        if !self.rest.is_empty() {
            let (head, tail) = chunk.split_at(chunk.len().min(size - self.rest.len()));
            self.rest.extend_from_slice(head);
            chunk = tail;
            if self.rest.len() == size {
                self.write_rest()?;
            }
        }
        let mut blocks = chunk.chunks_exact(size);
        blocks.try_for_each(|block| self.write_block(block))?;
        self.rest.extend_from_slice(blocks.remainder());
        Ok(())
    }

    fn write_rest(&mut self) -> io::Result<()> {
        let rest = std::mem::take(&mut self.rest);
        if rest.is_empty() { Ok(()) } else { self.write_block(&rest) }
    }

    fn write_block(&mut self, values: &[u8]) -> io::Result<()> {
        let first;
        let bytes = match &mut self.encoder {
            None => values,
            Some((encoder, frames)) if self.blocks.is_empty() => {
                first = [&encoder.header(*frames), encoder.encode(values)?].concat();
                &first
            }
            Some((encoder, _)) => encoder.encode(values)?,
        };
        self.blocks.push(Block::new((self.pack.size - self.offset) as usize, bytes));
        self.pack.write(bytes)
    }

    fn write_end(&mut self) -> io::Result<Location> {
        self.write_rest()?;
        let size = u32::try_from(self.pack.size - self.offset).map_err(|_| {
            io::Error::other("a payload would exceed 4 GiB; cut the audio with windows()")
        })?;
        let checksum = self.checksum.finish();
        let index = blocks::index(self.codec, &self.blocks, &checksum);
        self.pack.write(&index)?;
        let (pack, offset, index_size) = (self.pack.pack, self.offset, index.len() as u32);
        Ok(Location { pack, offset, checksum, size, index_size })
    }
}
