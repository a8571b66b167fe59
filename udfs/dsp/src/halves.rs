//! Widening half floats, which are given as their bits.

use multiversion::multiversion;

/// A buffer of this many bytes leaves a core's cache before it is read.
const UNCACHED_BYTES: usize = 1 << 20;

/// Converts half floats. This loop vectorises, whereas the `half` crate makes a function call for
/// every eight values.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn expand_halves(halves: &[u16], values: &mut [f32]) {
    for (value, &half) in values.iter_mut().zip(halves) {
        *value = widen(half);
    }
}

/// Like [`expand_halves`], but appends to `values`, which need not be zero-filled first.
///
/// `next` is the address of what the caller will read next. As many bytes of that as there are in
/// `halves` may be prefetched meanwhile, for which the address need not be valid.
pub fn append_halves(halves: &[u16], next: Option<*const u8>, values: &mut Vec<f32>) {
    // Processors do not prefetch across pages by themselves.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    let next = next.unwrap_or(halves.as_ptr().wrapping_add(2048).cast());
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") && is_x86_feature_detected!("f16c") {
        #[allow(unsafe_code, reason = "the processor has just been asked for these instructions")]
        return unsafe { append_by_f16c(halves, next, values) };
    }
    values.extend(halves.iter().map(|&half| widen(half)));
}

/// An ordinary store first fetches its cache line from memory, which doubles the traffic of filling
/// a batch. So a large buffer is written past the caches, in whole lines.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx,f16c")]
#[allow(unsafe_code, reason = "no safe call stores past the caches")]
fn append_by_f16c(halves: &[u16], mut next: *const u8, values: &mut Vec<f32>) {
    use std::arch::x86_64::{
        _MM_HINT_T0, _mm_prefetch, _mm_sfence, _mm256_cvtph_ps, _mm256_store_ps, _mm256_stream_ps,
    };

    values.reserve(halves.len());
    let unaligned = values.as_ptr_range().end.align_offset(64).min(halves.len());
    let (head, rest) = halves.split_at(unaligned);
    let (lines, tail) = rest.as_chunks::<32>();
    values.extend(head.iter().map(|&half| widen(half)));

    let is_large = values.capacity() * size_of::<f32>() >= UNCACHED_BYTES;
    for (to, line) in values.spare_capacity_mut().as_chunks_mut::<32>().0.iter_mut().zip(lines) {
        _mm_prefetch::<_MM_HINT_T0>(next.cast());
        next = next.wrapping_add(size_of_val(line));
        for (to, &eight) in to.as_chunks_mut::<8>().0.iter_mut().zip(line.as_chunks::<8>().0) {
            let (to, wide) = (to.as_mut_ptr().cast(), _mm256_cvtph_ps(bytemuck::cast(eight)));
            // SAFETY: `to` has room for eight values, and `head` has aligned it.
            unsafe { if is_large { _mm256_stream_ps(to, wide) } else { _mm256_store_ps(to, wide) } }
        }
    }
    _mm_sfence();
    // SAFETY: these values were reserved and have been written, and the fence has ordered them.
    unsafe { values.set_len(values.len() + lines.as_flattened().len()) };
    values.extend(tail.iter().map(|&half| widen(half)));
}

/// Works on 32 bits throughout, because 16-bit comparisons would need shuffles between the widths.
#[inline(always)]
fn widen(half: u16) -> f32 {
    const ONE: u32 = 1 << 23;
    const BIAS: u32 = (127 - 15) * ONE;
    const EXPONENT: u32 = 31 * ONE;
    let extended = i32::from(half.cast_signed()).cast_unsigned();
    let (sign, rest) = (extended & (1 << 31), (extended & 0x7fff) << 13);
    let exponent = rest & EXPONENT;
    let normal = rest + BIAS + if exponent == EXPONENT { BIAS } else { 0 };
    // A subnormal has no implicit leading one. Add that bit, then subtract its value as a float.
    let subnormal = f32::from_bits(normal + ONE) - f32::from_bits(BIAS + ONE);
    f32::from_bits(sign | if exponent == 0 { subnormal.to_bits() } else { normal })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_float_widens_to_its_defined_value() {
        let halves = Vec::from_iter(0..=u16::MAX);
        let (mut expanded, mut appended) = (vec![0.0; halves.len()], Vec::new());
        expand_halves(&halves, &mut expanded);
        append_halves(&halves, None, &mut appended);
        assert_eq!(appended.len(), halves.len());
        for (&half, value) in halves.iter().cycle().zip([expanded, appended].concat()) {
            let fraction = f32::from(half & 0x3ff) / 1024.0;
            let magnitude = match i32::from(half >> 10 & 31) {
                0 => fraction * 2f32.powi(-14),
                31 if fraction == 0.0 => f32::INFINITY,
                31 => f32::NAN,
                exponent => (1.0 + fraction) * 2f32.powi(exponent - 15),
            };
            assert!(value.abs() == magnitude || (value.is_nan() && magnitude.is_nan()), "{half}");
            assert_eq!(value.is_sign_negative(), half >= 0x8000);
        }
    }

    #[test]
    fn pieces_of_any_length_append_to_a_small_or_a_large_buffer() {
        let halves = Vec::from_iter(0x3000..0x3000 + 99 * 100 / 2);
        let mut expected = vec![0.0; halves.len()];
        expand_halves(&halves, &mut expected);
        for capacity in [0, UNCACHED_BYTES] {
            let (mut values, mut rest) = (Vec::with_capacity(capacity), &halves[..]);
            (0..100)
                .for_each(|len| append_halves(rest.split_off(..len).unwrap(), None, &mut values));
            assert_eq!(values, expected);
        }
    }
}
