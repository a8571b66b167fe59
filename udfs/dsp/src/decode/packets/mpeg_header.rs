//! The header of an MPEG audio frame, in a file of its own or in a container.

use symphonia::core::audio::layouts::{CHANNEL_LAYOUT_MONO, CHANNEL_LAYOUT_STEREO};
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_MP1, CODEC_ID_MP2, CODEC_ID_MP3};

/// What the frames of one stream have in common.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kind {
    pub(super) layer: usize,
    pub(super) rate: u32,
    pub(super) is_mono: bool,
}

impl Kind {
    pub(super) fn is_mpeg1(self) -> bool {
        self.rate >= 32_000
    }

    pub(super) fn frames(self) -> u64 {
        match self.layer {
            1 => 384,
            3 if !self.is_mpeg1() => 576,
            _ => 1152,
        }
    }
}

/// The first four bytes of a frame.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) bytes: usize,
    pub(super) frames: u64,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let &[0xff, format @ 0xe0..=0xff, rates, mode, ..] = bytes else { return None };
        let rate_divisor = [Some(4), None, Some(2), Some(1)][usize::from(format >> 3 & 3)]?;
        let kind = Kind {
            layer: Some(4 - usize::from(format >> 1 & 3)).filter(|&layer| layer < 4)?,
            rate: [44_100, 48_000, 32_000].get(usize::from(rates >> 2 & 3))? / rate_divisor,
            is_mono: mode >> 6 == 3,
        };
        let kilobits: &[u64; 14] = match (kind.is_mpeg1(), kind.layer) {
            (true, 1) => &[32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448],
            (true, 2) => &[32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
            (true, _) => &[32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
            (false, 1) => &[32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256],
            (false, _) => &[8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
        };
        let bytes_per_second = kilobits.get(usize::from(rates >> 4).checked_sub(1)?)? * 125;
        let slot_bytes = if kind.layer == 1 { 4 } else { 1 };
        let slots = kind.frames() * bytes_per_second / (u64::from(kind.rate) * slot_bytes);
        let bytes = (slots + u64::from(rates >> 1 & 1)) * slot_bytes;
        Some(Self { kind, bytes: bytes as usize, frames: kind.frames() })
    }

    pub(super) fn params(self) -> AudioCodecParameters {
        let Kind { layer, rate, is_mono } = self.kind;
        let mut params = AudioCodecParameters::new();
        params
            .for_codec([CODEC_ID_MP1, CODEC_ID_MP2, CODEC_ID_MP3][layer - 1])
            .with_sample_rate(rate)
            .with_channels(if is_mono { CHANNEL_LAYOUT_MONO } else { CHANNEL_LAYOUT_STEREO });
        params
    }
}
