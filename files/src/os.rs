//! System calls that differ between operating systems. Linux has faster ways to read and write, and
//! other systems fall back to ordinary calls.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use system::will_read;
pub(crate) use system::{
    advise_huge_pages, major_faults, read_cached, sync_file_system, write_direct,
};

/// How many files this process may have open.
pub fn open_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the open-file limit to the hard limit. Each build thread keeps about ten files open, so
/// the usual soft limit of 1,024 is too low for a machine with a hundred cores.
pub fn raise_open_limit() {
    /// macOS has no hard limit, but may refuse a soft one above this.
    const OPEN_MAX: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let current = Some(limit.maximum.unwrap_or(OPEN_MAX).max(open_limit()));
    // A failure is ignored: a build that runs out of descriptors reports how to fix that.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io::{self, IoSliceMut};
    use std::num::NonZeroU64;
    use std::os::unix::fs::FileExt;

    use memmap2::MmapMut;
    use rustix::fs::{Advice, OFlags, fadvise, fcntl_setfl};
    use rustix::io::{ReadWriteFlags, preadv2};

    /// Fills `out` if the page cache has all of it, without waiting for the disk.
    pub(crate) fn read_cached(file: &File, out: &mut [u8], offset: u64) -> bool {
        let wanted = out.len();
        preadv2(file, &mut [IoSliceMut::new(out)], offset, ReadWriteFlags::NOWAIT) == Ok(wanted)
    }

    /// How often this thread has waited for a disk to fill a mapped page.
    #[allow(unsafe_code, reason = "rustix lacks this call")]
    pub(crate) fn major_faults() -> Option<u64> {
        // SAFETY: zeros are valid for the struct, which is all that the call writes.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        let status = unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) };
        (status == 0).then_some(usage.ru_majflt as u64)
    }

    /// Prefetches a byte range into the page cache. The later read reports any error.
    pub fn will_read(file: &File, offset: u64, size: u64) {
        let _ = fadvise(file, offset, NonZeroU64::new(size), Advice::WillNeed);
    }

    /// Writes with `O_DIRECT` where that is possible.
    pub(crate) fn write_direct(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        let write = |flags| {
            fcntl_setfl(file, flags)?;
            file.write_all_at(bytes, offset)
        };
        match write(OFlags::DIRECT) {
            // A file's last block is seldom page-aligned, and some file systems lack `O_DIRECT`.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => write(OFlags::empty()),
            written => written,
        }
    }

    pub(crate) fn sync_file_system(file: &File) -> io::Result<()> {
        Ok(rustix::fs::syncfs(file)?)
    }

    /// Only a hint, so a failure is ignored.
    pub(crate) fn advise_huge_pages(memory: &MmapMut) {
        let _ = memory.advise(memmap2::Advice::HugePage);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::unix::fs::FileExt;

    pub(crate) fn read_cached(_: &File, _: &mut [u8], _: u64) -> bool {
        false
    }

    pub(crate) fn major_faults() -> Option<u64> {
        None
    }

    /// Only Linux prefetches a byte range.
    pub fn will_read(_: &File, _: u64, _: u64) {}

    pub(crate) fn write_direct(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    pub(crate) fn sync_file_system(file: &File) -> io::Result<()> {
        rustix::fs::sync();
        file.sync_all()
    }

    pub(crate) fn advise_huge_pages(_: &memmap2::MmapMut) {}
}
