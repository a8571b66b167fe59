//! The side information of a frame, which says how its main data is coded.

use super::{LINES, tables};
use crate::decode::packets::mpeg_header::Kind;

const JOINT_STEREO: u8 = 1;

/// The shape of a granule's window.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Block {
    #[default]
    Long,
    Start,
    Short,
    Stop,
}

/// One channel of a granule.
#[derive(Clone, Copy, Default)]
pub(super) struct Granule {
    /// The length of its scale factors and Huffman codes.
    pub(super) bits: usize,
    pub(super) block: Block,
    /// The Huffman table of each region of pairs, and the line at which that region ends.
    pub(super) regions: [(usize, usize); 3],
    pub(super) quad_table: usize,
    pub(super) gain: usize,
    pub(super) window_gains: [usize; 3],
    /// Selects the widths of the scale factors.
    pub(super) factor_widths: usize,
    /// A bit for each of four groups of scale factors that are those of the previous granule.
    pub(super) reused_factors: usize,
    pub(super) has_preemphasis: bool,
    pub(super) has_coarse_factors: bool,
}

pub(super) struct SideInfo {
    /// How many bytes of its main data lie in earlier frames.
    pub(super) earlier_bytes: usize,
    pub(super) is_mid_side: bool,
    granules: [[Granule; 2]; 2],
    granule_count: usize,
}

impl SideInfo {
    /// Also returns the rest of the frame. `None` if the frame is declined.
    pub(super) fn parse(frame: &[u8], kind: Kind) -> Option<(Self, &[u8])> {
        let (&[_, format, _, mode], rest) = frame.split_first_chunk()?;
        let is_joint = mode >> 6 == JOINT_STEREO;
        let (is_mid_side, is_intensity) = (mode & 0x20 != 0, mode & 0x10 != 0);
        if is_joint && is_intensity {
            return None;
        }
        let (len, granule_count, channels, offset_bits, private_bits) =
            match (kind.is_mpeg1(), kind.is_mono) {
                (true, true) => (17, 2, 1, 9, 5),
                (true, false) => (32, 2, 2, 9, 3),
                (false, true) => (9, 1, 1, 8, 1),
                (false, false) => (17, 1, 2, 8, 2),
            };
        let checksum_bytes = if format & 1 == 0 { 2 } else { 0 };
        let (side, rest) = rest.get(checksum_bytes..)?.split_at_checked(len)?;
        let mut fields = Fields { bytes: [0; _], position: 0 };
        fields.bytes[..len].copy_from_slice(side);

        let earlier_bytes = fields.take(offset_bits);
        fields.take(private_bits);
        let mut granules = [[Granule::default(); 2]; 2];
        if kind.is_mpeg1() {
            granules[1][..channels].iter_mut().for_each(|it| it.reused_factors = fields.take(4));
        }
        for pair in &mut granules[..granule_count] {
            for granule in &mut pair[..channels] {
                granule.read(&mut fields, kind)?;
            }
            if is_joint && pair[0].block != pair[1].block {
                return None;
            }
        }
        let is_mid_side = is_joint && is_mid_side;
        Some((Self { earlier_bytes, is_mid_side, granules, granule_count }, rest))
    }

    /// The channels of each granule. The second channel of a mono frame is empty.
    pub(super) fn granules(&self) -> impl ExactSizeIterator<Item = &[Granule; 2]> {
        self.granules[..self.granule_count].iter()
    }

    pub(super) fn main_bits(&self) -> usize {
        self.granules().flatten().map(|granule| granule.bits).sum()
    }
}

impl Granule {
    fn read(&mut self, fields: &mut Fields, kind: Kind) -> Option<()> {
        let bands = tables::bands(kind.rate);
        self.bits = fields.take(12);
        let paired_lines = Some(2 * fields.take(9)).filter(|&lines| lines <= LINES)?;
        self.gain = fields.take(8);
        self.factor_widths = fields.take(if kind.is_mpeg1() { 4 } else { 9 });
        let (tables, ends);
        if fields.flag() {
            self.block = match (fields.take(2), fields.flag()) {
                (1, false) => Block::Start,
                (2, false) => Block::Short,
                (3, false) => Block::Stop,
                _ => return None,
            };
            tables = [fields.take(5), fields.take(5), 0];
            self.window_gains = [(); 3].map(|()| fields.take(3));
            let first = if self.block == Block::Short { 3 * bands.short[3] } else { bands.long[8] };
            ends = [first, LINES, LINES];
        } else {
            tables = [(); 3].map(|()| fields.take(5));
            let first = fields.take(4) + 1;
            let second = first + fields.take(3) + 1;
            ends = [bands.long[first], *bands.long.get(second).unwrap_or(&LINES), LINES];
        }
        self.regions = [0, 1, 2].map(|region| (tables[region], ends[region].min(paired_lines)));
        self.has_preemphasis =
            if kind.is_mpeg1() { fields.flag() } else { self.factor_widths >= 500 };
        self.has_coarse_factors = fields.flag();
        self.quad_table = fields.take(1);
        Some(())
    }
}

/// The side information's bytes, padded so that every field lies within a whole word.
struct Fields {
    bytes: [u8; 32 + 4],
    position: usize,
}

impl Fields {
    fn take(&mut self, count: usize) -> usize {
        let word = self.bytes[self.position / 8..].first_chunk();
        let word = word.map_or(0, |&word| u32::from_be_bytes(word)) << (self.position % 8);
        self.position += count;
        (word >> (32 - count)) as usize
    }

    fn flag(&mut self) -> bool {
        self.take(1) == 1
    }
}
