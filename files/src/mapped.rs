//! Reads a file in place through a memory map, and survives if it is cut or its disk fails.
//!
//! Touching a page that cannot be read raises `SIGBUS`, which ends a process. The handler here puts
//! zeros in place of the whole map instead, and the read runs on. A cut within a page raises
//! nothing, and leaves zeros too. So every read is followed by a look at the *witness*, a byte near
//! the end of the file that was not zero. If that has changed, the read does not count.

#![allow(unsafe_code, reason = "memory maps and signal handlers have no safe interface")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{compiler_fence, fence};
use std::sync::{Mutex, OnceLock};
use std::{fs, mem, ptr};

use memmap2::{MmapOptions, MmapRaw};
use rustix::process::{Resource, getrlimit};

use crate::{locked, os};

/// Linux allows a process 65,530 maps, and allocators need their share.
const MAX_MAPS: usize = 8192;

/// Pages that a map has touched count as the process's memory, so maps get only this share of it.
const MEMORY_SHARE: u64 = 4;

/// The number of maps in this process, and their bytes.
static IN_USE: Mutex<(usize, u64)> = Mutex::new((0, 0));

/// What `SIGBUS` did before the handler was installed.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

thread_local! {
    /// The address and the size of the map that this thread is reading.
    static READING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// A file's bytes in memory. It holds no file descriptor.
#[derive(Debug)]
pub struct Mapped {
    map: MmapRaw,
    /// The witness's position and value.
    witness: (usize, u8),
    /// The bytes before the witness's page. Those in that page could be zeroed before the witness.
    readable: usize,
}

/// Proof that this thread survives a failed read of a map. Keep it only for a moment, such as one
/// batch, since other code in the process may replace the handler.
#[derive(Debug)]
pub struct MapGuard {
    waits: Option<u64>,
    of_this_thread: PhantomData<*const ()>,
}

impl MapGuard {
    /// `None` if maps cannot be read safely now, or not on this system.
    pub fn new() -> Option<Self> {
        let waits = Some(os::major_faults()?);
        is_handled().then_some(Self { waits, of_this_thread: PhantomData })
    }

    /// Whether this thread has had to wait for a disk to fill a page since the guard was made.
    pub fn has_waited(&self) -> bool {
        os::major_faults() != self.waits
    }
}

impl Mapped {
    /// `None` if the file cannot be mapped, or if the process has as many maps as it should.
    pub(crate) fn new(file: &fs::File) -> Option<Self> {
        let (size, mut last) = (file.metadata().ok()?.len(), [0; 16]);
        let from = size.checked_sub(last.len() as u64)?;
        file.read_exact_at(&mut last, from).ok()?;
        let index = last.iter().rposition(|&byte| byte != 0)?;
        let witness = (usize::try_from(from).ok()? + index, last[index]);
        let page = system_number(libc::_SC_PAGESIZE)?;
        let allowed = system_number(libc::_SC_PHYS_PAGES)? * page / MEMORY_SHARE;

        let (maps, bytes) = &mut *locked(&IN_USE);
        // Under `ulimit -v`, a map could leave an allocation without addresses.
        let is_limited = getrlimit(Resource::As).current.is_some();
        if is_limited || *maps >= MAX_MAPS || *bytes + size > allowed {
            return None;
        }
        let map = MmapOptions::new().len(size.try_into().ok()?).map_raw_read_only(file).ok()?;
        (*maps, *bytes) = (*maps + 1, *bytes + size);
        Some(Self { map, witness, readable: witness.0 - witness.0 % page as usize })
    }

    /// Gives these bytes to `read`, which must read no other map. `None` if the map lacks them or
    /// has failed. Whatever `read` made of them is then worthless, and an ordinary read of the file
    /// gives either the bytes or the reason.
    pub fn read<T>(
        &self,
        _: &MapGuard,
        range: Range<u64>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let range = self.within(range)?;
        let _reading = Reading::begin(&self.map);
        let start = self.map.as_ptr();
        // SAFETY: the range lies in the map, and stays readable whatever happens to the file.
        let result =
            read(unsafe { std::slice::from_raw_parts(start.add(range.start), range.len()) });
        fence(Acquire);
        // SAFETY: as above.
        let found = unsafe { start.add(self.witness.0).read_volatile() };
        (found == self.witness.1).then_some(result)
    }

    /// Asks the processor for the first of these bytes in each page, which is what a read of them
    /// would wait for longest. That never raises a signal. Returns the address of the range.
    pub fn prefetch(&self, range: Range<u64>) -> Option<*const u8> {
        let (range, start) = (self.within(range)?, self.map.as_ptr());
        let later_pages = (range.start.next_multiple_of(4096)..range.end).step_by(4096);
        for first in [range.start].into_iter().chain(later_pages) {
            (0..4).for_each(|line| prefetch(start.wrapping_add(first + 64 * line)));
        }
        Some(start.wrapping_add(range.start))
    }

    fn within(&self, range: Range<u64>) -> Option<Range<usize>> {
        (range.start <= range.end && range.end <= self.readable as u64)
            .then_some(range.start as usize..range.end as usize)
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        let (maps, bytes) = &mut *locked(&IN_USE);
        (*maps, *bytes) = (*maps - 1, *bytes - self.map.len() as u64);
    }
}

/// Tells the handler which map this thread reads, until it is dropped.
struct Reading;

impl Reading {
    fn begin(map: &MmapRaw) -> Self {
        READING.set((map.as_ptr().addr(), map.len()));
        compiler_fence(SeqCst);
        Self
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        READING.set((0, 0));
    }
}

/// Installs the handler at the first call. Returns whether it is still installed, and whether the
/// signal can reach it on this thread.
fn is_handled() -> bool {
    let handler = on_bus_error as *const () as libc::sighandler_t;
    // SAFETY: zeros are valid for these structs, and the calls get pointers to live ones.
    unsafe {
        PREVIOUS.get_or_init(|| {
            let [mut own, mut previous]: [libc::sigaction; 2] = mem::zeroed();
            (own.sa_sigaction, own.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_ONSTACK);
            libc::sigaction(libc::SIGBUS, &own, &mut previous);
            previous
        });
        let (mut current, mut blocked): (libc::sigaction, libc::sigset_t) = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut current);
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        current.sa_sigaction == handler
            && current.sa_flags & libc::SA_SIGINFO != 0
            && libc::sigismember(&blocked, libc::SIGBUS) == 0
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let (start, size) = READING.get();
    // SAFETY: the system gives a valid `info`. The range that is replaced is a map that this thread
    // has borrowed, and its readers expect the change. These calls take no lock in the process.
    unsafe {
        let is_fault = (*info).si_code > 0;
        if is_fault && (*info).si_addr().addr().wrapping_sub(start) < size {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            let at = ptr::without_provenance_mut(start);
            if libc::mmap(at, size, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED {
                return;
            }
        }
        // The signal is another's, and goes where it went before. A fault repeats by itself.
        let default = mem::zeroed();
        libc::sigaction(signal, PREVIOUS.get().unwrap_or(&default), ptr::null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}

fn system_number(name: c_int) -> Option<u64> {
    // SAFETY: the call takes any name.
    unsafe { libc::sysconf(name) }.try_into().ok()
}

#[cfg(target_arch = "x86_64")]
fn prefetch(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it takes any address.
    unsafe { _mm_prefetch(address.cast(), _MM_HINT_T0) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: *const u8) {}
