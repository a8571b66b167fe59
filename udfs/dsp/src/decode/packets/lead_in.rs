//! Makes a packet decode to the same bits whether the ones before it were decoded or skipped.

use std::collections::VecDeque;

use super::codec::{Codec, Memory};
use crate::decode::error::Result;

/// Packets between the restarts of a codec that never forgets: about 20 s.
const RESTART_PERIOD: u64 = 1024;
/// How far back an MP3 frame's data may start.
const RESERVOIR_BYTES: usize = 511;
/// The most of an MP3 frame that is header, checksum and side information.
const MAX_MP3_OVERHEAD: usize = 38;

/// The packets that take a fresh codec to where the next packet needs it.
pub(super) struct LeadIn {
    memory: Memory,
    packets: VecDeque<Box<[u8]>>,
    /// How many of the newest packets the codec has not decoded.
    skipped: usize,
    must_restart: bool,
    seen: u64,
}

impl LeadIn {
    pub(super) fn new(memory: Memory) -> Self {
        Self { memory, packets: VecDeque::new(), skipped: 0, must_restart: true, seen: 0 }
    }

    /// Passes over the next packet.
    pub(super) fn skip(&mut self, packet: &[u8]) {
        self.skipped += 1;
        self.remember(packet);
    }

    /// Decodes the next packet and gives its length.
    pub(super) fn decode(&mut self, codec: &mut Codec, packet: &[u8]) -> Result<u64> {
        if std::mem::take(&mut self.must_restart) {
            codec.restart()?;
            self.skipped = self.packets.len();
        }
        for skipped in self.packets.range(self.packets.len() - self.skipped..) {
            // These may lack packets of their own, and their sound is not used.
            codec.decode(skipped).ok();
        }
        self.skipped = 0;
        let frames = codec.decode(packet)?;
        self.remember(packet);
        Ok(frames)
    }

    fn remember(&mut self, packet: &[u8]) {
        self.packets.push_back(packet.into());
        self.seen += 1;
        let needed = match self.memory {
            Memory::Packets(count) => count,
            Memory::Reservoir => 2 + self.reservoir_packets(),
            Memory::Endless(count) if self.seen.is_multiple_of(RESTART_PERIOD) => {
                self.must_restart = true;
                count
            }
            Memory::Endless(_) => return,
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
