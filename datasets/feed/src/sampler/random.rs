//! The random numbers of samplers and draws.

use xxhash_rust::xxh3::xxh3_64;

pub(super) type Generator = rand_xoshiro::Xoshiro256PlusPlus;

/// Hashes several numbers into one seed.
pub(crate) fn mix(words: [u64; 3]) -> u64 {
    xxh3_64(bytemuck::cast_slice(&words))
}
