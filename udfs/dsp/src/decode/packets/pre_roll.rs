//! Pre-roll makes a packet decode to the same bits whether earlier packets were decoded or skipped.

use std::collections::VecDeque;

use super::codec::{Codec, History};
use crate::decode::error::Result;

/// The packets between restarts of a codec with [`History::Unbounded`]: about 20 s.
const RESTART_PERIOD: u64 = 1024;
/// How far back an MP3 frame's data may start.
const RESERVOIR_BYTES: usize = 511;
/// The most bytes that an MP3 frame's header, checksum and side information take.
const MAX_MP3_OVERHEAD: usize = 38;

/// The recent packets that a restarted codec must decode before it can decode the next packet.
pub(super) struct PreRoll {
    history: History,
    packets: VecDeque<Box<[u8]>>,
    /// How many of the newest packets the codec has not decoded.
    skipped: usize,
    must_restart: bool,
    seen: u64,
}

impl PreRoll {
    pub(super) fn new(history: History) -> Self {
        Self { history, packets: VecDeque::new(), skipped: 0, must_restart: true, seen: 0 }
    }

    /// Skips the next packet.
    pub(super) fn skip(&mut self, packet: &[u8]) {
        self.skipped += 1;
        self.remember(packet);
    }

    /// Decodes the next packet and returns its length in frames.
    pub(super) fn decode(&mut self, codec: &mut Codec, packet: &[u8]) -> Result<u64> {
        loop {
            if std::mem::take(&mut self.must_restart) {
                codec.restart()?;
                self.skipped = self.packets.len();
            }
            let skipped =
                self.packets.range(self.packets.len() - std::mem::take(&mut self.skipped)..);
            if let Some(frames) = codec.decode_after(skipped.map(AsRef::as_ref), packet)? {
                self.remember(packet);
                return Ok(frames);
            }
            self.must_restart = true;
        }
    }

    fn remember(&mut self, packet: &[u8]) {
        self.packets.push_back(packet.into());
        self.seen += 1;
        let needed = match self.history {
            History::Packets(count) => count,
            History::BitReservoir => 2 + self.reservoir_packets(),
            History::Unbounded(count) if self.seen.is_multiple_of(RESTART_PERIOD) => {
                self.must_restart = true;
                count
            }
            History::Unbounded(_) => return,
        };
        self.packets.drain(..self.packets.len().saturating_sub(needed));
        self.must_restart |= self.skipped > self.packets.len();
    }

    fn reservoir_packets(&self) -> usize {
        let mut covered = 0;
        let earlier = self.packets.iter().rev().skip(2).take_while(|packet| {
            let is_needed = covered < RESERVOIR_BYTES;
            covered += packet.len().saturating_sub(MAX_MP3_OVERHEAD).max(1);
            is_needed
        });
        earlier.count()
    }
}
