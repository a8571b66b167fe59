//! A view of one tensor in an Arrow array.
//!
//! The bytes are a body followed by a trailer that holds the format. The body is the values or, for
//! a stored tensor, their location in a pack. The format comes last so that a kernel's output
//! becomes an Arrow buffer without a copy. An in-memory tensor that ends in padding has the number
//! of padding frames between its values and its trailer, and a hashed one has its checksum there.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};
use wavefeed_dsp::{append_halves, expand_halves};
use xxhash_rust::xxh3::xxh3_128;

use crate::pack::Checksum;
use crate::{Encoding, Fault, Format, InPlace, Location, Packs, Payload, Scale};

/// The Arrow type of waveforms and features. No other column has it.
pub const TENSOR: DataType = DataType::BinaryView;

/// Stored bytes are read in chunks of this size, to be hashed and decoded while in the CPU cache.
const CHUNK_BYTES: usize = 128 << 10;

/// The most that [`seal`](crate::seal) appends to values.
const SEAL_BYTES: usize = size_of::<(u32, Trailer)>();

const IN_MEMORY: [u8; 4] = *b"wfm1";
const PADDED: [u8; 4] = *b"wfp1";
const HASHED: [u8; 4] = *b"wfh1";
const STORED: [u8; 4] = *b"wfs1";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Trailer {
    frames: u32,
    bins: u32,
    rate: u32,
    hop: u32,
    silence: f32,
    low: f32,
    step: f32,
    channels: u16,
    scale: u8,
    encoding: u8,
    tag: [u8; 4],
}

impl Trailer {
    pub(crate) fn in_memory(format: &Format) -> Self {
        Self::new(format, IN_MEMORY)
    }

    pub(crate) fn padded(format: &Format) -> Self {
        Self::new(format, PADDED)
    }

    pub(crate) fn hashed(format: &Format) -> Self {
        Self::new(format, HASHED)
    }

    pub(crate) fn stored(format: &Format) -> Self {
        Self::new(format, STORED)
    }

    fn new(format: &Format, tag: [u8; 4]) -> Self {
        let &Format { rate, hop, silence, low, step, .. } = format;
        let (frames, bins) = (format.frames as u32, format.bins as u32);
        let (scale, encoding) = (format.scale as u8, format.encoding as u8);
        let channels = format.channels as u16;
        Self { frames, bins, rate, hop, silence, low, step, channels, scale, encoding, tag }
    }

    fn format(&self) -> Option<Format> {
        let &Self { rate, hop, silence, low, step, .. } = self;
        let (frames, bins) = (self.frames as usize, self.bins as usize);
        let channels = usize::from(self.channels);
        let (scale, encoding) =
            (Scale::from_code(self.scale)?, Encoding::from_code(self.encoding)?);
        let bytes =
            frames.checked_mul(bins)?.checked_mul(channels)?.checked_mul(encoding.width())?;
        let is_valid = (1..=u32::MAX as usize).contains(&bytes) && (rate > 0) == (hop > 0);
        is_valid.then_some(Format {
            scale,
            frames,
            bins,
            channels,
            rate,
            hop,
            silence,
            encoding,
            low,
            step,
        })
    }
}

#[derive(Clone, Copy, Debug)]
enum Body<'a> {
    InMemory(&'a [u8]),
    Stored(Payload),
}

/// A waveform or features. A stored tensor is not read until its values are needed.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    format: Format,
    body: Body<'a>,
    padding: usize,
    /// The checksum of values in memory, if it came with them.
    checksum: Option<&'a [u8; 16]>,
}

impl<'a> Tensor<'a> {
    /// Reads one value of a [`TENSOR`] array.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        let parse = || {
            let (body, trailer) = bytes.split_at(bytes.len().checked_sub(size_of::<Trailer>())?);
            let trailer: Trailer = bytemuck::pod_read_unaligned(trailer);
            let format = trailer.format()?;
            let (body, padding, checksum) = match trailer.tag {
                PADDED => {
                    body.split_last_chunk().map(|(body, n)| (body, u32::from_ne_bytes(*n), None))?
                }
                HASHED => body.split_last_chunk().map(|(body, sum)| (body, 0, Some(sum)))?,
                _ => (body, 0, None),
            };
            let body = match trailer.tag {
                IN_MEMORY | PADDED | HASHED if body.len() == format.bytes() => Body::InMemory(body),
                STORED => Body::Stored(Payload::parse(&format, body)?),
                _ => return None,
            };
            Some(Self { format, body, padding: format.frames.min(padding as usize), checksum })
        };
        parse().ok_or_else(|| Fault::invalid("these bytes are neither a waveform nor features"))
    }

    /// The shape, time base and encoding.
    pub fn format(&self) -> &Format {
        &self.format
    }

    /// The number of frames before any padding that `crop` or `pad` added. Once a tensor is stored,
    /// its padding counts as ordinary frames.
    pub fn unpadded_frames(&self) -> usize {
        self.format.frames - self.padding
    }

    /// The number of padding frames that `crop` or `pad` added at the end.
    pub fn padding(&self) -> usize {
        self.padding
    }

    /// The location of the whole payload, or `None` if the values are in memory.
    pub fn location(&self) -> Option<&Location> {
        match &self.body {
            Body::InMemory(_) => None,
            Body::Stored(payload) => Some(&payload.location),
        }
    }

    /// The payload in a pack, or `None` if the values are in memory.
    pub fn payload(&self) -> Option<Payload> {
        match self.body {
            Body::InMemory(_) => None,
            Body::Stored(payload) => Some(payload),
        }
    }

    /// A hash that is equal for equal tensors, whether stored, compressed or in memory. No payload
    /// is read.
    pub fn content_hash(&self) -> u128 {
        let checksum = match self.body {
            Body::InMemory(bytes) => {
                self.checksum.copied().unwrap_or_else(|| Location::checksum_of(bytes))
            }
            Body::Stored(payload) => payload.content_hash(),
        };
        let format = Format { encoding: self.format.encoding.uncompressed(), ..self.format };
        let mut bytes = [0; 16 + size_of::<Trailer>()];
        bytes[..16].copy_from_slice(&checksum);
        bytes[16..].copy_from_slice(bytemuck::bytes_of(&Trailer::stored(&format)));
        xxh3_128(&bytes)
    }

    /// The [hash](Self::content_hash), if it takes no pass over the values.
    pub fn known_hash(&self) -> Option<u128> {
        (self.checksum.is_some() || self.location().is_some()).then(|| self.content_hash())
    }

    /// The encoded values, read from their pack and checked against their checksum if stored.
    pub fn bytes(&self, packs: &Packs) -> Result<Cow<'a, [u8]>, Fault> {
        match self.body {
            Body::InMemory(bytes) => Ok(Cow::Borrowed(bytes)),
            Body::Stored(payload) => {
                let mut bytes = vec![0; self.format.bytes()];
                packs.read(&payload, &mut bytes, None)?;
                Ok(Cow::Owned(bytes))
            }
        }
    }

    /// Decodes the values into `out`, which must have exactly their length. Reusing `scratch` saves
    /// an allocation. Like every read, this checks stored values.
    pub fn read_into(
        &self,
        packs: &Packs,
        mut out: &mut [f32],
        scratch: &mut Vec<u32>,
    ) -> Result<(), Fault> {
        self.in_chunks(packs, |chunk, checksum| {
            let (own, rest) = mem::take(&mut out).split_at_mut(chunk.format.values());
            out = rest;
            chunk.read_at_once(packs, own, scratch, checksum)
        })
    }

    /// As [`Self::read_into`], but appends to `out`.
    pub fn append_to(
        &self,
        packs: &Packs,
        out: &mut Vec<f32>,
        scratch: &mut Vec<u32>,
    ) -> Result<(), Fault> {
        self.in_chunks(packs, |chunk, checksum| {
            if let (Body::Stored(_), Encoding::F32) = (chunk.body, chunk.format.encoding) {
                let start = out.len();
                out.resize(start + chunk.format.values(), 0.0);
                return chunk.read_at_once(packs, &mut out[start..], scratch, checksum);
            }
            chunk.append_decoded(chunk.codes(packs, scratch, checksum)?, None, out)
        })
    }

    /// As [`Self::append_to`], if the values can be read in place. Returns whether they could.
    /// `next` is the tensor that will be read after this one.
    pub fn append_in_place(
        &self,
        packs: &mut InPlace<'_>,
        next: Option<&Tensor<'_>>,
        out: &mut Vec<f32>,
    ) -> bool {
        let Body::Stored(payload) = &self.body else { return false };
        let (start, next) = (out.len(), next.and_then(Tensor::payload));
        let read =
            packs.read(payload, next.as_ref(), |codes, next| self.append_decoded(codes, next, out));
        let is_read = matches!(read, Some(Ok(())));
        if !is_read {
            out.truncate(start);
        }
        is_read
    }

    /// Appends the values without decoding them. `T` must be the encoding's element type.
    pub fn append_encoded<T: Pod>(&self, packs: &Packs, out: &mut Vec<T>) -> Result<(), Fault> {
        self.bytes(packs).map(|bytes| out.extend_from_slice(&aligned(&bytes)))
    }

    /// The values of a tensor of [integers](Format::is_integer).
    pub fn integers(&self, packs: &Packs) -> Result<Vec<i32>, Fault> {
        match self.format.is_integer() {
            true => Ok(aligned(&self.bytes(packs)?).into_owned()),
            false => Err(Fault::invalid(format!("{} holds no integers", self.format))),
        }
    }

    /// As [`Self::read_into`], but gives each value's bits in the [exact](Format::exact) encoding.
    /// This moves floats and integers alike.
    pub fn read_words(&self, packs: &Packs, out: &mut [u32]) -> Result<(), Fault> {
        match self.format.is_integer() {
            true => self.bytes(packs).map(|bytes| out.copy_from_slice(&aligned(&bytes))),
            false => self.read_into(packs, bytemuck::cast_slice_mut(out), &mut Vec::new()),
        }
    }

    /// Calls `read` on the whole tensor or, if it is large, raw and in a local pack, on each chunk.
    /// The chunks of a whole payload add to one checksum, which is verified at the end.
    fn in_chunks(
        &self,
        packs: &Packs,
        mut read: impl FnMut(Self, Option<&mut Checksum>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let frames = self.format.frames;
        let step = frames.div_ceil(self.format.bytes().div_ceil(CHUNK_BYTES));
        let is_chunked =
            |it: &Payload| step < frames && !it.is_compressed() && packs.is_local(it.location.pack);
        let Some(payload) = self.payload().filter(is_chunked) else {
            return read(*self, None);
        };
        let mut checksum = payload.is_whole().then(Checksum::default);
        for first in (0..frames).step_by(step) {
            read(self.slice(first..frames.min(first + step)), checksum.as_mut())?;
        }
        checksum.map_or(Ok(()), |checksum| packs.compare(&payload.location, checksum.finish()))
    }

    fn read_at_once(
        &self,
        packs: &Packs,
        out: &mut [f32],
        scratch: &mut Vec<u32>,
        checksum: Option<&mut Checksum>,
    ) -> Result<(), Fault> {
        if let (Body::Stored(payload), Encoding::F32) = (self.body, self.format.encoding) {
            return packs.read(&payload, bytemuck::cast_slice_mut(out), checksum);
        }
        self.decode(self.codes(packs, scratch, checksum)?, out)
    }

    fn append_decoded(
        &self,
        bytes: &[u8],
        next: Option<*const u8>,
        out: &mut Vec<f32>,
    ) -> Result<(), Fault> {
        match self.format.encoding {
            Encoding::F32 => out.extend_from_slice(&aligned(bytes)),
            Encoding::F16 => append_halves(&aligned(bytes), next, out),
            Encoding::I16 | Encoding::Flac => self.format.steps().append_i16(&aligned(bytes), out),
            Encoding::U8 | Encoding::I32 => {
                let start = out.len();
                out.resize(start + self.format.values(), 0.0);
                self.decode(bytes, &mut out[start..])?;
            }
        }
        Ok(())
    }

    fn decode(&self, bytes: &[u8], out: &mut [f32]) -> Result<(), Fault> {
        let steps = self.format.steps();
        match self.format.encoding {
            Encoding::F32 => bytemuck::cast_slice_mut(out).copy_from_slice(bytes),
            Encoding::F16 => expand_halves(&aligned(bytes), out),
            Encoding::I16 | Encoding::Flac => steps.expand_i16(&aligned(bytes), out),
            Encoding::U8 if self.format.scale.is_linear_spectrum() => {
                steps.expand_log_u8(bytes, out)
            }
            Encoding::U8 => steps.expand_u8(bytes, out),
            Encoding::I32 => {
                for (value, &integer) in out.iter_mut().zip(&*aligned::<i32>(bytes)) {
                    *value = integer as f32;
                    if f64::from(*value) != f64::from(integer) {
                        return Err(Fault::invalid(format!(
                            "{integer} is too large to be given as a 32-bit float; read these integers through a feed"
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    /// The encoded values, in `scratch` if they have to be read.
    fn codes<'s>(
        &'s self,
        packs: &Packs,
        scratch: &'s mut Vec<u32>,
        checksum: Option<&mut Checksum>,
    ) -> Result<&'s [u8], Fault> {
        match self.body {
            Body::InMemory(bytes) => Ok(bytes),
            Body::Stored(payload) => {
                let words = self.format.bytes().div_ceil(size_of::<u32>());
                scratch.resize(scratch.len().max(words), 0);
                let bytes = &mut bytemuck::cast_slice_mut(scratch)[..self.format.bytes()];
                packs.read(&payload, bytes, checksum)?;
                Ok(bytes)
            }
        }
    }

    /// The values as `f32`, borrowed if they are already `f32` and in memory.
    pub fn values(&self, packs: &Packs) -> Result<Cow<'a, [f32]>, Fault> {
        if let (Body::InMemory(bytes), Encoding::F32) = (self.body, self.format.encoding) {
            return Ok(aligned(bytes));
        }
        self.owned_values(packs).map(Cow::Owned)
    }

    /// A copy of the values, with spare capacity so that it becomes a tensor without reallocating.
    pub fn owned_values(&self, packs: &Packs) -> Result<Vec<f32>, Fault> {
        // Appending saves a pass of zeros, but would write half floats past the processor's caches.
        if self.format.encoding == Encoding::I16 {
            let mut values =
                Vec::with_capacity(self.format.values() + SEAL_BYTES / size_of::<f32>());
            return self.append_to(packs, &mut values, &mut Vec::new()).map(|()| values);
        }
        let mut values = filled(self.format.values(), 0.0);
        self.read_into(packs, &mut values, &mut Vec::new())?;
        Ok(values)
    }

    /// A slice of the frames, which must be in range. Nothing is read or copied.
    pub fn slice(&self, frames: Range<usize>) -> Self {
        if frames.len() == self.format.frames {
            return *self;
        }
        let frame_bytes = self.format.frame_values() * self.format.encoding.width();
        let bytes = frames.start * frame_bytes..frames.end * frame_bytes;
        let body = match self.body {
            Body::InMemory(all) => Body::InMemory(&all[bytes]),
            Body::Stored(payload) => Body::Stored(payload.slice(bytes)),
        };
        let padding = frames.end.saturating_sub(self.unpadded_frames()).min(frames.len());
        Self {
            format: Format { frames: frames.len(), ..self.format },
            body,
            padding,
            checksum: None,
        }
    }
}

/// Views bytes as values. Copies them if DataFusion has moved them to an unaligned address.
fn aligned<T: Pod>(bytes: &[u8]) -> Cow<'_, [T]> {
    match bytemuck::try_cast_slice(bytes) {
        Ok(values) => Cow::Borrowed(values),
        Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(bytes)),
    }
}

/// `count` copies of a value, with spare capacity for what [`seal`](crate::seal) appends.
pub fn filled<T: Copy>(count: usize, value: T) -> Vec<T> {
    let mut values = vec![value; count + SEAL_BYTES / size_of::<T>()];
    values.truncate(count);
    values
}
