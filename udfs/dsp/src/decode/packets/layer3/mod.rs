//! Decodes the common kinds of MP3 frame with vector instructions.
//!
//! A frame with intensity stereo, mixed blocks or any fault is *declined*, and symphonia decodes it.
//! Both decoders use the same published algorithms and round in the same order, so they give the same
//! bits. Stored cells depend on that: no multiplication may be fused with an addition.

mod bits;
mod huffman;
mod hybrid;
mod polyphase;
mod scale_factors;
mod side_info;
mod tables;
#[cfg(test)]
mod tests;
mod transpose;

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use super::mpeg_header::{Header, Kind};
use crate::decode::pcm::grow;
use crate::decode::planes::interleave;
use bits::Bytes;
use hybrid::Hybrid;
use polyphase::Polyphase;
use scale_factors::ScaleFactors;
use side_info::SideInfo;

/// The frequency lines of a granule, and the samples that it gives.
const LINES: usize = 576;
const SUBBANDS: usize = 32;
/// The lines of a subband, and its samples in a granule.
const SLOTS: usize = LINES / SUBBANDS;
/// Loops over lines or subbands take this many at a time.
const LANES: usize = 8;

/// The lines of one channel of a granule, with room for a last whole vector.
type Spectrum = [f32; LINES + LANES];

pub(super) struct Layer3 {
    kind: Kind,
    /// The last frame's main data, which starts in earlier frames: the bit reservoir.
    main_data: Bytes,
    /// How many bytes at the end of `main_data` are left for later frames.
    unused: usize,
    channels: Vec<Channel>,
}

struct Channel {
    spectrum: Spectrum,
    hybrid: Hybrid,
    polyphase: Polyphase,
}

impl Channel {
    fn new() -> Self {
        Self { spectrum: [0.0; _], hybrid: Hybrid::default(), polyphase: Polyphase::new() }
    }
}

impl Layer3 {
    pub(super) fn new(rate: u32, is_mono: bool) -> Self {
        let kind = Kind { layer: 3, rate, is_mono };
        let channels = (0..if is_mono { 1 } else { 2 }).map(|_| Channel::new()).collect();
        Self { kind, main_data: Bytes::new(), unused: 0, channels }
    }

    /// Forgets every frame so far.
    pub(super) fn restart(&mut self) {
        self.unused = 0;
        self.channels.fill_with(Channel::new);
    }

    /// Decodes `frame`, which follows the `skipped` ones, and returns its length in samples. After
    /// `None`, for a declined frame, the decoder is of no more use.
    pub(super) fn decode_after<'a>(
        &mut self,
        mut skipped: impl ExactSizeIterator<Item = &'a [u8]>,
        frame: &[u8],
    ) -> Option<u64> {
        while let Some(earlier) = skipped.next() {
            // Only two frames ring on into `frame`. Those before them just fill the reservoir.
            if skipped.len() < 2 {
                self.decode(earlier)?;
            } else {
                self.take_main_data(earlier)?;
            }
        }
        self.decode(frame).map(|()| self.kind.frames())
    }

    /// Appends samples of the last frame.
    pub(super) fn append(&self, frames: Range<usize>, out: &mut Vec<f32>) {
        let plane = |channel: usize| &self.channels[channel].polyphase.samples()[frames.clone()];
        match self.channels.len() {
            1 => out.extend_from_slice(plane(0)),
            count => interleave(count, plane, |sample| sample, grow(out, count * frames.len())),
        }
    }

    /// Moves a frame's main data into the reservoir. The flag says whether all of it is there.
    fn take_main_data(&mut self, frame: &[u8]) -> Option<(SideInfo, bool)> {
        Header::parse(frame).filter(|it| it.kind == self.kind && it.bytes == frame.len())?;
        let (side, own) = SideInfo::parse(frame, self.kind)?;
        let kept = side.earlier_bytes.min(self.unused);
        let used = side.main_bits().div_ceil(8);
        self.unused = (side.earlier_bytes + own.len()).checked_sub(used)?.min(kept + own.len());
        self.main_data.keep_and_append(kept, own);
        let is_whole = kept == side.earlier_bytes;
        Some((side, is_whole))
    }

    fn decode(&mut self, frame: &[u8]) -> Option<()> {
        let (side, true) = self.take_main_data(frame)? else { return None };
        let (bands, mut start) = (tables::bands(self.kind.rate), 0);
        let mut factors = [ScaleFactors::default(); 2];
        let mut values: Spectrum = [0.0; _];
        for (index, granules) in side.granules().enumerate() {
            let mut lines = [0; 2];
            for (number, channel) in self.channels.iter_mut().enumerate() {
                let (granule, factors) = (&granules[number], &mut factors[number]);
                let (mut bits, end) = (self.main_data.bits_from(start), start + granule.bits);
                factors.read(&mut bits, granule, self.kind);
                let coded = huffman::read(bits, end, granule, &mut values)?;
                lines[number] =
                    factors.apply(granule, bands, &values, coded, &mut channel.spectrum);
                start = end;
            }
            if let (true, [mid, side]) = (side.is_mid_side, &mut self.channels[..]) {
                lines = [lines[0].max(lines[1]); 2];
                for (mid, side) in mid.spectrum[..lines[0]].iter_mut().zip(&mut side.spectrum) {
                    (*mid, *side) =
                        ((*mid + *side) * FRAC_1_SQRT_2, (*mid - *side) * FRAC_1_SQRT_2);
                }
            }
            for ((channel, granule), lines) in self.channels.iter_mut().zip(granules).zip(lines) {
                let subbands = channel.hybrid.run(&mut channel.spectrum, lines, granule.block);
                channel.polyphase.load(index, subbands);
            }
        }
        for channel in &mut self.channels {
            channel.polyphase.run(side.granules().len());
        }
        Some(())
    }
}
