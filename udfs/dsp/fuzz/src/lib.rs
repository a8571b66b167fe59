//! The checks that both fuzz targets apply to every input.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Cursor;
use std::{panic, process};

use wavefeed_dsp::AudioReader;

/// A small file can hold hours of silence, so only this many samples are read.
pub const MAX_SAMPLES: usize = 1 << 20;
const MAX_ALLOCATION_BYTES: usize = 256 << 20;

/// Aborts on a huge allocation. libFuzzer's own limit works only with a sanitizer.
struct LimitedAllocator;

#[global_allocator]
static ALLOCATOR: LimitedAllocator = LimitedAllocator;

// SAFETY: every call is forwarded to `System`, or fails by returning null.
unsafe impl GlobalAlloc for LimitedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_ALLOCATION_BYTES {
            return std::ptr::null_mut();
        }
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Makes every panic a finding, except a panic in symphonia, which `AudioReader` reports as an error.
pub fn abort_on_own_panics() {
    panic::set_hook(Box::new(|panic| {
        if !panic.location().is_some_and(|location| location.file().contains("symphonia-")) {
            eprintln!("{panic}");
            process::abort();
        }
    }));
}

/// Decodes `file` whole and by segment, and checks that the results agree. Returns the samples of
/// the whole read, or `None` if the file is refused.
pub fn decode(file: &[u8]) -> Option<Vec<f32>> {
    let mut reader = AudioReader::open(Cursor::new(file.to_vec()), None).ok()?;
    let channels = reader.channels();
    let frames = reader.frames().ok()?.min((MAX_SAMPLES / channels) as u64) as usize;
    let mut read = |start: usize, end: usize| reader.read(start as u64, Some((end - start) as u64));

    // A seek on a fresh reader, an overlapping read and a seek backwards.
    let segments = [(5, 7), (6, 8), (1, 2)].map(|(start, end)| {
        let (start, end) = (frames * start / 8, frames * end / 8);
        (start * channels..end * channels, read(start, end))
    });
    let whole = read(0, frames).ok()?;
    assert_eq!(whole.len(), frames * channels);
    assert!(whole.iter().all(|sample| sample.is_finite()));
    for (range, segment) in segments {
        let segment = segment.unwrap_or_else(|error| panic!("only {range:?} fails: {error}"));
        assert!(segment == whole[range.clone()], "{range:?} differs from the whole read");
    }
    Some(whole)
}
