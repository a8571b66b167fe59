//! What the functions of one session share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::ArrayRef;
use wavefeed_files::locked;
use wavefeed_tensor::{AudioColumn, AudioRef, Fault, FileCheck, Format, Packs, tensor_at};

use crate::audio::Recordings;
use crate::choices::{Choices, OwnRows};

/// Open files, caches and clocks for the functions of one session.
#[derive(Debug, Default)]
pub struct Context {
    pub(crate) recordings: Recordings,
    pub(crate) choices: Choices,
    packs: Packs,
    spreads_rows: AtomicBool,
    /// The nanoseconds spent in each function.
    clocks: Mutex<HashMap<&'static str, Arc<AtomicU64>>>,
}

impl Context {
    /// A context that knows of no dataset and no source yet.
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// The stored payloads that functions can read.
    pub fn packs(&self) -> &Packs {
        &self.packs
    }

    /// Resolves relative paths given as text against this folder too.
    pub fn add_base(&self, folder: PathBuf) {
        self.recordings.add_base(folder);
    }

    /// Has every audio file pass this check too before it is read.
    pub fn add_file_check(&self, check: Arc<dyn FileCheck>) {
        self.recordings.add_check(check);
    }

    /// The folders given to [`Self::add_base`].
    pub fn bases(&self) -> Vec<PathBuf> {
        self.recordings.bases()
    }

    /// Has each function spread a batch's rows over the cores, for a caller that does not.
    pub fn spread_rows(&self) {
        self.spreads_rows.store(true, Relaxed);
    }

    /// Gives `pick(table, column)` the values to choose among.
    pub fn set_choices(&self, table: &str, column: &str, values: ArrayRef) {
        self.choices.set(table, column, values);
    }

    /// Gives the picks from a column of the query's own table the groups that they stay within.
    /// `key` tells one query's groups from another's.
    pub fn set_own_rows(&self, column: &str, key: u64, rows: OwnRows) {
        self.choices.set_own(column, key, rows);
    }

    /// Every array that the picks planned so far choose among, in the order of their tables' and
    /// columns' names, and then each row's group for those from the query's own table.
    pub fn choices(&self) -> Vec<ArrayRef> {
        self.choices.arrays()
    }

    /// The format that a reference would decode to, from its header; none if that cannot be read.
    pub fn format_of(&self, audio: &AudioRef<'_>) -> Result<Option<Format>, Fault> {
        self.recordings.format(audio)
    }

    /// The format of one row of a column of tensors or references; none if it is null or unreadable.
    pub fn format_in(&self, column: &ArrayRef, row: usize) -> Result<Option<Format>, Fault> {
        match AudioColumn::new(column).and_then(|references| references.get(row)) {
            Some(audio) => self.format_of(&audio),
            None => Ok(tensor_at(column, row).map(|tensor| *tensor.format())),
        }
    }

    /// Recordings whose header was asked for and could not be read, as they print, with the reason.
    /// The functions that asked gave null, so a caller must report these lest rows vanish unseen.
    pub fn unreadable(&self) -> HashMap<String, String> {
        self.recordings.unreadable()
    }

    /// Seconds of sound decoded since the last call.
    pub fn take_decoded_seconds(&self) -> f64 {
        self.recordings.take_decoded_seconds()
    }

    /// How many decodes since the last call were cut short by the end of their recording.
    pub fn take_overruns(&self) -> u64 {
        self.recordings.take_overruns()
    }

    /// Time spent in each function that has run, summed over threads, the costliest first.
    pub fn time_in_functions(&self) -> Vec<(&'static str, Duration)> {
        let clocks = locked(&self.clocks);
        let spent =
            clocks.iter().map(|(name, clock)| (*name, Duration::from_nanos(clock.load(Relaxed))));
        let mut times: Vec<_> = spent.filter(|(_, time)| !time.is_zero()).collect();
        times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        times
    }

    /// Forgets the time spent so far.
    pub fn reset_clocks(&self) {
        locked(&self.clocks).values().for_each(|clock| clock.store(0, Relaxed));
    }

    /// Closes every file. They open again when they are next needed.
    pub fn close_files(&self) {
        self.packs.close_all();
        self.recordings.close_all();
    }

    pub(crate) fn spreads_rows(&self) -> bool {
        self.spreads_rows.load(Relaxed)
    }

    pub(crate) fn clock(&self, function: &'static str) -> Arc<AtomicU64> {
        Arc::clone(locked(&self.clocks).entry(function).or_default())
    }
}
