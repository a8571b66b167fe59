//! Detects HE-AAC. symphonia skips its spectral band replication (SBR), and would decode only the
//! lower half of the spectrum, at half the rate.

use crate::decode::source::Endian::Big;

/// This many packets at the start of a stream are searched for SBR data.
const EXAMINED_PACKETS: u32 = 32;

const FILL_ELEMENT: u32 = 0b110;
const END_ELEMENT: u32 = 0b111;
/// A fill element's 4-bit size continues in another byte if it has this value.
const LONG_FILL: usize = 15;
const MAX_FILL_BYTES: usize = LONG_FILL + 254;
/// The types of a fill element's payload.
const PADDING: [u32; 2] = [0, 1];
const SBR: [u32; 2] = [13, 14];

/// Whether the configuration of an AAC-LC stream ends with the extension that declares SBR.
pub(super) fn declares_sbr(config: &[u8]) -> bool {
    // An explicit sample rate adds 24 bits to the usual 16.
    let start = if bits(config, 5, 4) == Some(15) { 40 } else { 16 };
    // The sync word, the object type of SBR, and the flag that SBR is present.
    bits(config, start, 17) == Some((0x2b7 << 5 | 5) << 1 | 1)
}

/// Detects SBR that no header declares, as in ADTS.
///
/// Finding a packet's elements from its start needs a full decode, so they are matched from its
/// end. A few in a hundred AAC-LC packets match at random, whereas every packet of HE-AAC does.
#[derive(Default)]
pub(super) struct SbrDetector {
    packets: u32,
    with_sbr: u32,
}

impl SbrDetector {
    pub(super) fn add(&mut self, packet: &[u8]) {
        if !self.is_done() {
            // Once half of the packets have none, the rest cannot change the verdict.
            let is_settled = 2 * (self.packets - self.with_sbr) >= EXAMINED_PACKETS;
            self.packets += 1;
            self.with_sbr += u32::from(!is_settled && ends_with_sbr(packet));
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.packets == EXAMINED_PACKETS
    }

    pub(super) fn has_sbr(&self) -> bool {
        2 * self.with_sbr > self.packets
    }
}

fn ends_with_sbr(packet: &[u8]) -> bool {
    // Only zero bits follow the end element.
    let Some(last) = packet.iter().rposition(|&byte| byte != 0) else { return false };
    let end = (8 * last + 8 - packet[last].trailing_zeros() as usize).saturating_sub(3);
    if bits(packet, end, 3) != Some(END_ELEMENT) {
        return false;
    }
    // Encoders pad a packet to a constant bit rate with more fill elements, after the SBR data.
    let (mut ends, mut index) = (vec![end], 0);
    while let Some(&end) = ends.get(index).filter(|_| index < 32) {
        for (start, kind) in (0..=MAX_FILL_BYTES).filter_map(|len| fill_before(packet, end, len)) {
            if SBR.contains(&kind) {
                return true;
            }
            ends.extend(PADDING.contains(&kind).then_some(start));
        }
        index += 1;
    }
    false
}

/// The first bit and the payload type of a fill element of `len` bytes that ends at bit `end`.
fn fill_before(packet: &[u8], end: usize, len: usize) -> Option<(usize, u32)> {
    let (header, width) = match len.checked_sub(LONG_FILL) {
        None => (FILL_ELEMENT << 4 | len as u32, 7),
        Some(more) => ((FILL_ELEMENT << 4 | LONG_FILL as u32) << 8 | (more as u32 + 1), 15),
    };
    let start = end.checked_sub(8 * len + width)?;
    let kind = if len == 0 { PADDING[0] } else { bits(packet, start + width, 4)? };
    (bits(packet, start, width)? == header).then_some((start, kind))
}

/// A field of 1 to 25 bits.
fn bits(bytes: &[u8], start: usize, width: usize) -> Option<u32> {
    let end = start + width;
    let word = Big.uint(bytes.get(start / 8..end.div_ceil(8))?) as u32;
    Some(word >> (end.next_multiple_of(8) - end) & ((1 << width) - 1))
}
