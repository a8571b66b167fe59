//! Samples of a fixed size, read by position.

use std::ops::Range;

use multiversion::multiversion;

use super::error::{Result, damaged, unsupported};
use super::source::{Endian, Source};
use super::track::{Spec, Track};

pub(super) const I16_SCALE: f32 = 1.0 / (1u32 << 15) as f32;
pub(super) const I32_SCALE: f32 = 1.0 / (1u32 << 31) as f32;
/// The samples converted at a time, so that the output stays in the L1 cache.
const BLOCK_SAMPLES: usize = 2048;

/// How one sample is stored. A sample with fewer bits than its bytes hold is left-justified.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    Unsigned8,
    /// Of 1 to 8 bytes.
    Signed(usize, Endian),
    Float32(Endian),
    Float64(Endian),
    MuLaw,
    ALaw,
}

impl Encoding {
    pub(super) fn signed(bytes: u64, endian: Endian) -> Result<Self> {
        match bytes {
            1..=8 => Ok(Self::Signed(bytes as usize, endian)),
            _ => Err(unsupported(format!("PCM of {bytes} bytes a sample"))),
        }
    }

    pub(super) fn float(bytes: u64, endian: Endian) -> Result<Self> {
        match bytes {
            4 => Ok(Self::Float32(endian)),
            8 => Ok(Self::Float64(endian)),
            _ => Err(unsupported(format!("floating point of {bytes} bytes a sample"))),
        }
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Unsigned8 | Self::MuLaw | Self::ALaw => 1,
            Self::Signed(bytes, _) => bytes,
            Self::Float32(_) => 4,
            Self::Float64(_) => 8,
        }
    }
}

/// Interleaved samples that fill `data`.
pub(super) struct Pcm {
    pub(super) data: Source,
    pub(super) spec: Spec,
    pub(super) encoding: Encoding,
}

impl Pcm {
    fn frame_bytes(&self) -> u64 {
        (self.encoding.bytes() * self.spec.channels) as u64
    }
}

impl Track for Pcm {
    fn spec(&self) -> Spec {
        self.spec
    }

    fn is_compressed(&self) -> bool {
        false
    }

    fn frames(&mut self) -> Result<u64> {
        Ok(self.data.len() / self.frame_bytes())
    }

    fn append(&mut self, span: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        let sample_bytes = self.encoding.bytes();
        let (mut offset, end) = (span.start * self.frame_bytes(), span.end * self.frame_bytes());
        while offset < end {
            let buffered = self.data.at_least(offset, sample_bytes)?;
            let len = (buffered.len() / sample_bytes * sample_bytes).min((end - offset) as usize);
            let before = out.len();
            convert(self.encoding, &buffered[..len], out);
            if matches!(self.encoding, Encoding::Float32(_) | Encoding::Float64(_)) {
                ensure_finite(&out[before..])?;
            }
            offset += len as u64;
        }
        Ok(())
    }
}

/// One NaN would spread through every feature of its clip, and then through a model's weights.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn ensure_finite(samples: &[f32]) -> Result<()> {
    // No early exit, so that the loop vectorises.
    if samples.iter().fold(true, |finite, sample| finite & sample.is_finite()) {
        Ok(())
    } else {
        Err(damaged("it holds samples that are NaN or infinite"))
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn convert(encoding: Encoding, bytes: &[u8], out: &mut Vec<f32>) {
    use Encoding::{ALaw, Float32, Float64, MuLaw, Signed, Unsigned8};
    use Endian::{Big, Little};
    let narrow = |sample: i16| f32::from(sample) * I16_SCALE;
    let wide = |big_endian: [u8; 4]| i32::from_be_bytes(big_endian) as f32 * I32_SCALE;
    match encoding {
        Unsigned8 => map(bytes, out, |[a]| narrow(i16::from_be_bytes([a ^ 0x80, 0]))),
        Signed(1, _) => map(bytes, out, |[a]| narrow(i16::from_be_bytes([a, 0]))),
        Signed(2, Little) => map(bytes, out, |sample| narrow(i16::from_le_bytes(sample))),
        Signed(2, Big) => map(bytes, out, |sample| narrow(i16::from_be_bytes(sample))),
        Signed(3, Little) => map(bytes, out, |[a, b, c]| wide([c, b, a, 0])),
        Signed(3, Big) => map(bytes, out, |[a, b, c]| wide([a, b, c, 0])),
        Signed(4, Little) => map(bytes, out, |[a, b, c, d]| wide([d, c, b, a])),
        Signed(4, Big) => map(bytes, out, wide),
        Signed(size, endian) => out.extend(bytes.chunks_exact(size).map(|sample| {
            (endian.uint(sample) << (64 - 8 * size)) as i64 as f32 / (1u64 << 63) as f32
        })),
        Float32(Little) => map(bytes, out, f32::from_le_bytes),
        Float32(Big) => map(bytes, out, f32::from_be_bytes),
        Float64(Little) => map(bytes, out, |sample| f64::from_le_bytes(sample) as f32),
        Float64(Big) => map(bytes, out, |sample| f64::from_be_bytes(sample) as f32),
        MuLaw => map(bytes, out, |[code]| mu_law(code) as f32 * I16_SCALE),
        ALaw => map(bytes, out, |[code]| a_law(code) as f32 * I16_SCALE),
    }
}

#[inline(always)]
fn map<const N: usize>(bytes: &[u8], out: &mut Vec<f32>, convert: impl Fn([u8; N]) -> f32) {
    for block in bytes.as_chunks().0.chunks(BLOCK_SAMPLES) {
        for (out, &sample) in grow(out, block.len()).iter_mut().zip(block) {
            *out = convert(sample);
        }
    }
}

/// Appends zeros to `out` and returns them. Overwriting the zeros is faster than `extend`, which is
/// not inlined and so is compiled without the caller's vector instructions.
#[inline(always)]
pub(super) fn grow(out: &mut Vec<f32>, samples: usize) -> &mut [f32] {
    let before = out.len();
    out.resize(before + samples, 0.0);
    &mut out[before..]
}

/// G.711 codes are tiny floats: a sign, three bits of exponent and four of mantissa.
#[inline(always)]
fn mu_law(code: u8) -> i32 {
    const BIAS: i32 = 0x84;
    let code = i32::from(!code);
    let magnitude = ((((code & 15) << 3) + BIAS) << (code >> 4 & 7)) - BIAS;
    if code & 0x80 == 0 { magnitude } else { -magnitude }
}

#[inline(always)]
fn a_law(code: u8) -> i32 {
    let code = i32::from(code ^ 0x55);
    let (exponent, mantissa) = (code >> 4 & 7, (code & 15) << 4 | 8);
    let magnitude = if exponent == 0 { mantissa } else { (mantissa | 0x100) << (exponent - 1) };
    if code & 0x80 == 0 { -magnitude } else { magnitude }
}
