//! A cache of noise and room responses that have been converted to suit the clips that use them.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use wavefeed_dsp::{KernelError, Signal, Waveform};
use wavefeed_tensor::{Fault, Tensor};

use crate::function::Call;

const CACHE_BYTES: u64 = 256 << 20;

/// About what the cache spends on a waveform, besides its samples.
const ENTRY_OVERHEAD_BYTES: u64 = 256;

/// The function that converts, the hash of what it converts, and the clip's rate and channels.
type Key = (&'static str, u128, u32, usize);

/// Converts its first argument to suit its second, or gives `None` if there is nothing to do.
type Convert = fn(Signal<'_>, Signal<'_>) -> Result<Option<Waveform>, KernelError>;

#[derive(Debug)]
pub(crate) struct Conversions(Cache<Key, Arc<Waveform>, ByBytes>);

#[derive(Clone, Debug)]
struct ByBytes;

impl Weighter<Key, Arc<Waveform>> for ByBytes {
    fn weight(&self, _: &Key, waveform: &Arc<Waveform>) -> u64 {
        (waveform.samples.capacity() * size_of::<f32>()) as u64 + ENTRY_OVERHEAD_BYTES
    }
}

impl Default for Conversions {
    fn default() -> Self {
        // With so few estimated items the cache has one shard, so a long recording can fit.
        Self(Cache::with_weighter(32, CACHE_BYTES, ByBytes))
    }
}

impl<'a> Call<'a> {
    /// Calls `kernel` with the waveform `source`, which `kernel` would [`Convert`] to suit `clip`.
    /// If `source` is stored or picked, and so likely to come again, it is converted only once.
    pub(crate) fn with_converted<T>(
        &self,
        source: Tensor<'a>,
        clip: Signal<'_>,
        convert: Convert,
        kernel: impl FnOnce(Signal<'_>) -> Result<T, KernelError>,
    ) -> Result<T, Fault> {
        let (cache, function) = (&self.context.conversions.0, self.function().name);
        let key = source.known_hash().map(|hash| (function, hash, clip.rate, clip.channels));
        if let Some(converted) = key.and_then(|key| cache.get(&key)) {
            return Ok(kernel(converted.signal())?);
        }
        let source = self.load(source)?;
        let converted = convert(source.signal(), clip)?.map(Arc::new);
        if let Some((key, converted)) = key.zip(converted.clone()) {
            cache.insert(key, converted);
        }
        Ok(kernel(converted.as_deref().map_or(source.signal(), Waveform::signal))?)
    }
}
