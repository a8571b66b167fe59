//! Reads a granule's values: pairs at low frequencies, and then quadruples of -1, 0 and 1.
//!
//! A value's sign follows its code unless the value is zero. One lookup finds the magnitudes and
//! the length with signs, and another turns those and the last bits into floats, with no branch.

use std::array::from_fn;
use std::sync::LazyLock;

use multiversion::multiversion;

use super::bits::Bits;
use super::side_info::Granule;
use super::tables::{PAIR_CODES, QUAD_CODES};
use super::{LINES, Spectrum};

const MAX_CODE_BITS: usize = 19;
/// The bits that index a table of pairs. A longer code continues in a second table.
const PAIR_BITS: usize = 10;
const QUAD_BITS: usize = 6;
/// This many pairs or quadruples, with their signs, fit in the bits of one peek.
const PER_PEEK: usize = 4;
/// From table 16 on, this magnitude is followed by a number of these widths, which is added to it.
const ESCAPE: usize = 15;
const ESCAPE_BITS: [usize; 16] = [1, 2, 3, 4, 6, 8, 10, 13, 4, 5, 6, 7, 8, 9, 11, 13];

/// A code's magnitudes in the high byte, two flags, and its length with signs.
#[derive(Clone, Copy, Default)]
struct Entry(u16);

impl Entry {
    /// The code is longer than [`PAIR_BITS`], and the high byte is the number of its second table.
    const CONTINUES: u16 = 0x80;
    const ESCAPES: u16 = 0x40;

    fn magnitudes(self) -> usize {
        usize::from(self.0 >> 8)
    }

    fn len(self) -> usize {
        usize::from(self.0 & 0x3f)
    }
}

struct PairTable {
    first: [Entry; 1 << PAIR_BITS],
    second: Vec<Entry>,
    second_bits: usize,
}

struct Tables {
    /// By their number, and `None` for a number that has no codes of its own.
    pairs: Vec<Option<Box<PairTable>>>,
    quads: [[Entry; 1 << QUAD_BITS]; 2],
    /// By magnitudes, and then by the last bits of the code with its signs.
    pair_values: [[[f32; 2]; 4]; 256],
    quad_values: [[[f32; 4]; 16]; 16],
    /// The value of each magnitude.
    powers: Vec<f32>,
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let powers: Vec<_> = (0..ESCAPE + (1 << 13)).map(|it| (it as f32).powf(4.0 / 3.0)).collect();
    let mut pairs: Vec<_> = (0..32).map(|_| None).collect();
    for (number, codes) in PAIR_CODES {
        pairs[number] = Some(Box::new(PairTable::new(codes, number >= 16)));
    }
    let quads = QUAD_CODES.map(|codes| {
        let mut table = [Entry::default(); _];
        for (start, len, code) in starts(&codes) {
            let entry = Entry(code << 8 | (len as u16 + code.count_ones() as u16));
            table[start >> (MAX_CODE_BITS - QUAD_BITS)..][..1 << (QUAD_BITS - len)].fill(entry);
        }
        table
    });
    let pair = |code: usize, bits| signed([powers[code >> 4], powers[code & 15]], bits);
    let quad = |code: usize, bits| signed([3, 2, 1, 0].map(|bit| (code >> bit & 1) as f32), bits);
    Tables {
        pairs,
        quads,
        pair_values: from_fn(|code| from_fn(|bits| pair(code, bits))),
        quad_values: from_fn(|code| from_fn(|bits| quad(code, bits))),
        powers,
    }
});

/// Each code, padded to [`MAX_CODE_BITS`], with its length and its magnitudes.
fn starts(codes: &[u16]) -> impl Iterator<Item = (usize, usize, u16)> {
    codes.iter().scan(0, |next, &code| {
        let (start, len) = (*next, usize::from(code >> 8));
        *next += 1 << (MAX_CODE_BITS - len);
        Some((start, len, code & 0xff))
    })
}

/// Gives the values that are not zero their signs, which end `bits`.
fn signed<const N: usize>(mut values: [f32; N], bits: usize) -> [f32; N] {
    for (place, value) in values.iter_mut().rev().filter(|value| **value != 0.0).enumerate() {
        *value *= [1.0, -1.0][bits >> place & 1];
    }
    values
}

impl PairTable {
    fn new(codes: &[u16], has_escapes: bool) -> Self {
        let longest = starts(codes).map(|(_, len, _)| len).fold(PAIR_BITS, usize::max);
        let second_bits = longest - PAIR_BITS;
        let (mut first, mut second) = ([Entry::default(); _], Vec::new());
        for (start, len, code) in starts(codes) {
            let magnitudes = [code >> 4, code & 15].map(usize::from);
            let signs = magnitudes.iter().filter(|&&magnitude| magnitude != 0).count();
            let flag = if has_escapes && magnitudes.contains(&ESCAPE) { Entry::ESCAPES } else { 0 };
            let entry = Entry(code << 8 | flag | (len + signs) as u16);
            let index = start >> (MAX_CODE_BITS - PAIR_BITS);
            if len <= PAIR_BITS {
                first[index..][..1 << (PAIR_BITS - len)].fill(entry);
            } else {
                // Codes come in order, so each second table is filled before the next begins.
                first[index] =
                    Entry(((second.len() >> second_bits) as u16) << 8 | Entry::CONTINUES);
                second.resize(second.len() + (1 << (longest - len)), entry);
            }
        }
        Self { first, second, second_bits }
    }
}

/// Reads the values up to bit `end`, each to the power of 4/3, and returns how many were coded. The
/// rest become zero. `None` if the codes do not fit.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub(super) fn read<'a>(
    mut bits: Bits<'a>,
    end: usize,
    granule: &Granule,
    values: &mut Spectrum,
) -> Option<usize> {
    let (tables, mut line) = (&*TABLES, 0);
    for (number, region_end) in granule.regions {
        let region = values[line..region_end].as_chunks_mut().0;
        match number {
            _ if region.is_empty() => {}
            0 => region.fill([0.0; 2]),
            1..16 => read_pairs(&mut bits, tables, tables.pairs[number].as_ref()?, 0, region),
            _ => {
                let table = tables.pairs[number & !7].as_ref()?;
                read_pairs(&mut bits, tables, table, ESCAPE_BITS[number - 16], region);
            }
        }
        line = region_end;
    }
    if bits.position > end {
        return None;
    }
    let quads = values[line..LINES].as_chunks_mut().0;
    line += 4 * read_quads(&mut bits, end, tables, &tables.quads[granule.quad_table], quads);
    // Some encoders stop within a quadruple, which is then dropped.
    line -= if bits.position > end { 4 } else { 0 };
    values[line..].fill(0.0);
    (!bits.is_past_the_end()).then_some(line)
}

#[inline(always)]
fn read_pairs(
    bits: &mut Bits<'_>,
    tables: &Tables,
    table: &PairTable,
    escape_bits: usize,
    pairs: &mut [[f32; 2]],
) {
    for pairs in pairs.chunks_mut(PER_PEEK) {
        let mut window = bits.peek();
        for pair in pairs {
            let entry = table.first[(window >> (64 - PAIR_BITS)) as usize];
            if entry.0 & (Entry::CONTINUES | Entry::ESCAPES) == 0 {
                window = window.rotate_left(entry.0.into());
                bits.position += entry.len();
                *pair = tables.pair_values[entry.magnitudes()][window as usize & 3];
            } else {
                *pair = read_rare_pair(bits, tables, table, escape_bits, entry);
                window = bits.peek();
            }
        }
    }
}

#[inline(always)]
fn read_rare_pair(
    bits: &mut Bits<'_>,
    tables: &Tables,
    table: &PairTable,
    escape_bits: usize,
    mut entry: Entry,
) -> [f32; 2] {
    if entry.0 & Entry::CONTINUES != 0 {
        let index = (bits.peek() << PAIR_BITS >> (64 - table.second_bits)) as usize;
        entry = table.second[entry.magnitudes() << table.second_bits | index];
    }
    let (x, y) = (entry.magnitudes() >> 4, entry.magnitudes() & 15);
    bits.position += entry.len() - usize::from(x != 0) - usize::from(y != 0);
    let mut pair = [0.0; 2];
    for (value, magnitude) in pair.iter_mut().zip([x, y]) {
        let sign_bits = usize::from(magnitude != 0);
        let rest = bits.take(usize::from(magnitude == ESCAPE) * escape_bits + sign_bits);
        let power = tables.powers[magnitude + (rest >> 1)];
        *value = f32::from_bits(power.to_bits() | (rest as u32) << 31);
    }
    pair
}

/// Returns how many quadruples start before bit `end`.
#[inline(always)]
fn read_quads(
    bits: &mut Bits<'_>,
    end: usize,
    tables: &Tables,
    table: &[Entry; 1 << QUAD_BITS],
    quads: &mut [[f32; 4]],
) -> usize {
    let mut window = 0;
    for (index, quad) in quads.iter_mut().enumerate() {
        if bits.position >= end {
            return index;
        }
        if index.is_multiple_of(PER_PEEK) {
            window = bits.peek();
        }
        let entry = table[(window >> (64 - QUAD_BITS)) as usize];
        window = window.rotate_left(entry.0.into());
        bits.position += entry.len();
        *quad = tables.quad_values[entry.magnitudes() & 15][window as usize & 15];
    }
    quads.len()
}
