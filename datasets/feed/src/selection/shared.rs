//! The private folder in `TMPDIR` through which a user's feeds share their row files.
//!
//! A file gets its name only once it is complete, and is locked for as long as a feed has it open.
//! Wherever the folder or its locks fail, a feed writes a nameless file of its own instead.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use arrow::buffer::Buffer;
use rustix::process::geteuid;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

use super::row_file::{RowFile, RowFormat};
use crate::{FeedOptions, FeedQuery};

const ROWS: &str = "rows";
const INDEX: &str = "index";

/// How often a feed looks whether its turn has come.
const POLL: Duration = Duration::from_millis(10);

/// Limits on the files of each kind that no feed has open. They may also take no more than half as much as the
/// disk has free.
const MAX_IDLE_FILES: usize = 8;
const MAX_IDLE_TIME: Duration = Duration::from_hours(7 * 24);

/// The place of one selection's file in the folder. Dropping it tidies the folder.
#[derive(Debug)]
pub(super) struct Slot {
    folder: PathBuf,
    path: PathBuf,
}

impl Slot {
    /// Returns `None` if the rows may depend on something that a name cannot capture.
    pub(super) fn of(query: &FeedQuery, options: &FeedOptions) -> Option<Self> {
        let FeedOptions { seed, length, weight, group_by, batch_seconds, .. } = options;
        let options = (seed, length, weight, group_by, batch_seconds.is_some());
        let formulas = Vec::from_iter(query.program.outputs().iter().map(|it| &it.formula));
        let key = (query.tables?, this_program()?, &query.text, formulas, options);
        let name = format!("{:032x}.{ROWS}", xxh3_128(format!("{key:?}").as_bytes()));
        let folder = tempfile::env::temp_dir().join(format!("wavefeed-{}", geteuid().as_raw()));
        Some(Self { path: folder.join(name), folder })
    }

    /// The place of a file that has the selection's index and none of its rows.
    pub(super) fn for_index(&self) -> Self {
        self.beside(INDEX)
    }

    /// The place of a file that has the selection's rows and no index.
    pub(super) fn for_rows_alone(&self) -> Self {
        self.beside(&format!("alone.{ROWS}"))
    }

    fn beside(&self, extension: &str) -> Self {
        Self { folder: self.folder.clone(), path: self.path.with_extension(extension) }
    }

    /// Opens the file, if some feed has written it and its sections are intact.
    pub(super) fn open(&self, format: RowFormat) -> Option<(RowFile, Vec<Buffer>)> {
        let file = is_private(&self.folder).then(|| File::open(&self.path).ok())??;
        uninterrupted(|| file.lock_shared()).ok()?;
        // The time only decides which file is removed first.
        let _ = file.set_modified(SystemTime::now());
        RowFile::open(file, Some(self.path.clone()), format).ok()
    }

    /// Waits until no other feed is writing the file, or until `go_on` returns false.
    pub(super) fn wait_for_turn(&self, go_on: impl Fn() -> bool) -> Option<Turn<'_>> {
        // The check below covers a failure here.
        let _ = DirBuilder::new().mode(0o700).create(&self.folder);
        let path = is_private(&self.folder).then(|| self.path.with_extension("lock"))?;
        let lock = File::options().create(true).append(true).open(path).ok()?;
        while let Err(refusal) = lock.try_lock() {
            (matches!(refusal, TryLockError::WouldBlock) && go_on())
                .then(|| thread::sleep(POLL))?;
        }
        Some(Turn { slot: self, lock })
    }

    /// Removes what interrupted feeds have left, and the idle files beyond the limits.
    fn tidy(&self) -> Option<()> {
        let entries = is_private(&self.folder).then(|| fs::read_dir(&self.folder).ok())??;
        let if_idle = |path: PathBuf| {
            // Network file systems grant an exclusive lock only on a file that is open for writing.
            let file = File::options().append(true).open(&path).ok()?;
            let about = file.try_lock().ok().and(file.metadata().ok())?;
            Some((Reverse(about.modified().ok()?), about.len(), path, file))
        };
        let mut idle = Vec::from_iter(entries.flatten().filter_map(|entry| if_idle(entry.path())));
        idle.sort_by_key(|&(used, ..)| used);

        let disk = rustix::fs::statvfs(&self.folder).ok()?;
        let (mut room, mut kept) = (disk.f_bavail.saturating_mul(disk.f_frsize) / 2, [0, 0]);
        for (Reverse(used), bytes, path, _lock) in idle {
            // An unfinished file is of neither kind.
            let kind = [ROWS, INDEX].iter().position(|it| path.extension() == Some(it.as_ref()));
            let is_recent = used.elapsed().unwrap_or_default() < MAX_IDLE_TIME;
            if let Some(kind) = kind
                && is_recent
                && kept[kind] < MAX_IDLE_FILES
                && bytes <= room
            {
                (room, kept[kind]) = (room - bytes, kept[kind] + 1);
            } else {
                // Another feed may be removing it too.
                let _ = fs::remove_file(path);
            }
        }
        Some(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.tidy();
    }
}

/// The right to write a slot's file. It only saves work: two writers would do no harm.
pub(super) struct Turn<'a> {
    slot: &'a Slot,
    lock: File,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // Closing it would not be enough, if the process has forked in the meantime.
        let _ = self.lock.unlock();
    }
}

/// A row file that is being written. It is removed if it is dropped.
pub(super) enum NewFile<'a> {
    Shared(NamedTempFile, &'a Slot),
    Nameless(File),
}

impl<'a> NewFile<'a> {
    pub(super) fn create(turn: Option<&Turn<'a>>) -> io::Result<Self> {
        let shared = turn.and_then(|Turn { slot, .. }| {
            let file = NamedTempFile::new_in(&slot.folder).ok()?;
            uninterrupted(|| file.as_file().lock_shared()).ok()?;
            Some(Self::Shared(file, slot))
        });
        shared.map_or_else(|| tempfile::tempfile().map(Self::Nameless), Ok)
    }

    pub(super) fn as_file(&self) -> &File {
        match self {
            Self::Shared(file, _) => file.as_file(),
            Self::Nameless(file) => file,
        }
    }

    /// Lets idle files give way as this one grows.
    pub(super) fn make_room(&self) {
        if let Self::Shared(_, slot) = self {
            slot.tidy();
        }
    }

    /// Lets other feeds find the file, and returns its path if they can.
    pub(super) fn publish(self) -> io::Result<(File, Option<PathBuf>)> {
        match self {
            Self::Nameless(file) => Ok((file, None)),
            Self::Shared(file, slot) => {
                file.as_file().sync_data()?;
                Ok(match file.persist(&slot.path) {
                    Ok(file) => (file, Some(slot.path.clone())),
                    Err(failure) => (failure.file.into_file(), None),
                })
            }
        }
    }
}

/// Anyone can make a folder of this name in `/tmp`, to read the rows or to plant others.
fn is_private(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|about| {
        about.is_dir() && about.uid() == geteuid().as_raw() && about.mode() & 0o077 == 0
    })
}

fn uninterrupted(call: impl Fn() -> io::Result<()>) -> io::Result<()> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// The version, size and time of the file that holds this code. Two builds of one version may
/// compute other rows. Under Python that file is not the executable, and only Linux can tell.
fn this_program() -> Option<(&'static str, u64, SystemTime)> {
    let address = this_program as fn() -> _ as usize;
    let holds_this = |line: &&str| {
        let ends = line.split([' ', '-']).map(|end| usize::from_str_radix(end, 16).unwrap_or(0));
        matches!(Vec::from_iter(ends.take(2))[..], [start, end] if (start..end).contains(&address))
    };
    let path = match fs::read_to_string("/proc/self/maps") {
        Ok(maps) => {
            maps.lines().find(holds_this).and_then(|it| Some(it[it.find('/')?..].into()))?
        }
        Err(_) => std::env::current_exe().ok()?,
    };
    let about = fs::metadata::<PathBuf>(path).ok()?;
    Some((env!("CARGO_PKG_VERSION"), about.len(), about.modified().ok()?))
}
