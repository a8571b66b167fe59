//! State that the functions of one session share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::ArrayRef;
use wavefeed_dsp::Waveform;
use wavefeed_files::{Copies, locked};
use wavefeed_tensor::{AudioColumn, AudioRef, Fault, FileCheck, Format, Leaf, Packs, tensor_at};

use crate::audio::Recordings;
use crate::choices::{Choices, OwnRows};
use crate::conversions::Conversions;
use crate::{Condition, Functions};

/// Open files, caches and timers for the functions of one session.
#[derive(Debug, Default)]
pub struct Context {
    pub(crate) recordings: Recordings,
    pub(crate) choices: Choices,
    pub(crate) conversions: Conversions,
    functions: Functions,
    /// Users' functions are not called once any of these flags is set.
    stop_flags: Mutex<Vec<Arc<AtomicBool>>>,
    packs: Packs,
    parallel_rows: AtomicBool,
    /// The nanoseconds spent in each function.
    timers: Mutex<HashMap<&'static str, Arc<AtomicU64>>>,
}

impl Context {
    /// A context with these functions, and no dataset or source registered.
    pub fn new(functions: Functions) -> Arc<Self> {
        Arc::new(Self { functions, ..Self::default() })
    }

    /// The functions that the session can call.
    pub fn functions(&self) -> &Functions {
        &self.functions
    }

    /// Once `flag` is set, threads that wait for a user's function give up instead of calling it.
    pub fn stop_when(&self, flag: Arc<AtomicBool>) {
        locked(&self.stop_flags).push(flag);
    }

    /// The stored payloads that functions can read.
    pub fn packs(&self) -> &Packs {
        &self.packs
    }

    /// The local copies that functions read in place of files in a bucket.
    pub fn copies(&self) -> &Arc<Copies> {
        self.recordings.copies()
    }

    /// Adds a folder against which relative paths given as text are resolved.
    pub fn add_base(&self, folder: PathBuf) {
        self.recordings.add_base(folder);
    }

    /// Adds a check that every audio file must pass before it is read.
    pub fn add_file_check(&self, check: Arc<dyn FileCheck>) {
        self.recordings.add_check(check);
    }

    /// The folders given to [`Self::add_base`].
    pub fn bases(&self) -> Vec<PathBuf> {
        self.recordings.bases()
    }

    /// Makes each function process a batch's rows in parallel, for a single-threaded caller.
    pub fn parallelize_rows(&self) {
        self.parallel_rows.store(true, Relaxed);
    }

    /// Sets the candidate values for `pick(table, column)`.
    pub fn set_choices(&self, table: &str, column: &str, values: ArrayRef) {
        self.choices.set(table, column, values);
    }

    /// Sets the groups for picks from a column of the query's own table. `key` distinguishes
    /// one query's groups from another's.
    pub fn set_own_rows(&self, column: &str, key: u64, rows: OwnRows) {
        self.choices.set_own(column, key, rows);
    }

    /// Sets the condition that the picks with this key meet.
    pub fn set_condition(&self, key: u64, condition: Condition) {
        self.choices.set_condition(key, condition);
    }

    /// The candidate arrays of all picks planned so far, sorted by table and column name. They are
    /// followed by the arrays of group numbers for picks from the query's own table, and by the
    /// hashed ids of the tables of picks with a condition.
    pub fn choices(&self) -> Vec<ArrayRef> {
        self.choices.arrays()
    }

    /// Decodes what a reference selects, as `decode_audio` does.
    pub fn decode(&self, audio: AudioRef<'_>) -> Result<Waveform, Fault> {
        self.recordings.decode(audio)
    }

    /// The format that a reference would decode to, or `None` if its header is unreadable.
    pub fn format_of(&self, audio: &AudioRef<'_>) -> Result<Option<Format>, Fault> {
        self.recordings.format(audio)
    }

    /// The format of a tensor or a reference, or `None` if its header is unreadable.
    pub fn format_of_leaf(&self, leaf: &Leaf<'_>) -> Result<Option<Format>, Fault> {
        match leaf {
            Leaf::Reference(audio) => self.format_of(audio),
            Leaf::Tensor(tensor) => Ok(Some(*tensor.format())),
        }
    }

    /// The format of one row in a column of tensors or references. `None` if null or unreadable.
    pub fn format_in(&self, column: &ArrayRef, row: usize) -> Result<Option<Format>, Fault> {
        match AudioColumn::new(column).and_then(|references| references.get(row)) {
            Some(audio) => self.format_of(&audio),
            None => Ok(tensor_at(column, row).map(|tensor| *tensor.format())),
        }
    }

    /// Maps the display name of each recording with an unreadable header to the reason. Functions
    /// return null for these recordings, so the caller must report them or rows vanish silently.
    pub fn unreadable(&self) -> HashMap<String, String> {
        self.recordings.unreadable()
    }

    /// Seconds of audio decoded since the last call.
    pub fn take_decoded_seconds(&self) -> f64 {
        self.recordings.take_decoded_seconds()
    }

    /// How many segments decoded since the last call extended past the end of their recording.
    pub fn take_overruns(&self) -> u64 {
        self.recordings.take_overruns()
    }

    /// Time spent in each function that has run, summed over threads, longest first.
    pub fn time_in_functions(&self) -> Vec<(&'static str, Duration)> {
        let timers = locked(&self.timers);
        let spent =
            timers.iter().map(|(name, timer)| (*name, Duration::from_nanos(timer.load(Relaxed))));
        let mut times: Vec<_> = spent.filter(|(_, time)| !time.is_zero()).collect();
        times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        times
    }

    /// Resets the time spent in each function to zero.
    pub fn reset_timers(&self) {
        locked(&self.timers).values().for_each(|timer| timer.store(0, Relaxed));
    }

    /// Closes every file. Files are reopened on demand.
    pub fn close_files(&self) {
        self.packs.close_all();
        self.recordings.close_all();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        locked(&self.stop_flags).iter().any(|flag| flag.load(Relaxed))
    }

    pub(crate) fn parallel_rows(&self) -> bool {
        self.parallel_rows.load(Relaxed)
    }

    pub(crate) fn timer(&self, function: &'static str) -> Arc<AtomicU64> {
        Arc::clone(locked(&self.timers).entry(function).or_default())
    }
}
