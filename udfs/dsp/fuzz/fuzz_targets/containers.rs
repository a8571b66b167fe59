//! Any file gives an error, or samples that are the same whole and by segment.

#![no_main]

use libfuzzer_sys::fuzz_target;
use memchr::memmem;
use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;
use wavefeed_dsp_fuzz::{abort_on_own_panics, decode};

fuzz_target!(init: abort_on_own_panics(), |input: &[u8]| {
    let mut file = input.to_vec();
    for start in memmem::find_iter(input, b"OggS") {
        repair_ogg_checksum(&mut file[start..]);
    }
    decode(&file);
});

/// Without a valid checksum, a mutated page would be dropped before it is parsed.
fn repair_ogg_checksum(page: &mut [u8]) -> Option<()> {
    let segments = page.get(27..27 + usize::from(*page.get(26)?))?;
    let len = 27 + segments.iter().map(|&len| 1 + usize::from(len)).sum::<usize>();
    let page = page.get_mut(..len)?;
    page[22..26].fill(0);
    let mut crc = Crc32::new(0);
    crc.process_buf_bytes(page);
    page[22..26].copy_from_slice(&crc.crc().to_le_bytes());
    Some(())
}
