//! Opens the recordings that references point to, and caches their headers.

use std::collections::HashMap;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread::{self, ThreadId};

use wavefeed_dsp::{AudioReader, FfmpegCache, Waveform, resample, seconds_to_samples};
use wavefeed_files::{self as files, Copies, File, locked};
use wavefeed_tensor::{AudioRef, Fault, FileCheck, Format};

use super::composite;
use super::embedded::Embedded;
use super::reader::{Reader, open_file};
use super::span::{Span, frames_taken};

/// More than one, because a row may read a mix and its stems, and the next row the same files.
const OPEN_PER_THREAD: usize = 8;

/// Identifies a recording, regardless of which segment is read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    path: String,
    member: Option<String>,
    offset: Option<u64>,
    row: Option<u64>,
    stream: Option<u32>,
}

impl Key {
    fn of(audio: &AudioRef<'_>) -> Self {
        let &AudioRef { offset, row, stream, .. } = audio;
        Self {
            path: audio.path.to_string(),
            member: audio.member.map(str::to_owned),
            offset,
            row,
            stream,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Header {
    frames: u64,
    channels: usize,
    rate: u32,
}

/// The recordings of one session.
#[derive(Default)]
pub(crate) struct Recordings {
    bases: Mutex<Vec<PathBuf>>,
    /// Readers stay open so that a recording is decoded once for all of its segments.
    open: Mutex<HashMap<ThreadId, Vec<(Key, Reader)>>>,
    /// Never evicted, because this cache is also the record of unreadable files.
    headers: RwLock<HashMap<Key, Result<Header, String>>>,
    embedded: Embedded,
    ffmpeg: FfmpegCache,
    checks: Mutex<Vec<Arc<dyn FileCheck>>>,

    decoded_microseconds: AtomicU64,
    overruns: AtomicU64,
}

impl Recordings {
    pub(crate) fn add_base(&self, folder: PathBuf) {
        let mut bases = locked(&self.bases);
        if !bases.contains(&folder) {
            bases.push(folder);
        }
    }

    pub(crate) fn bases(&self) -> Vec<PathBuf> {
        locked(&self.bases).clone()
    }

    pub(crate) fn copies(&self) -> &Arc<Copies> {
        &self.embedded.copies
    }

    pub(crate) fn add_check(&self, check: Arc<dyn FileCheck>) {
        locked(&self.checks).push(check);
    }

    /// Resolves a path that was given as text to a reference.
    pub(crate) fn locate<'a>(&self, path: &'a str) -> Result<AudioRef<'a>, Fault> {
        files::refuse_credentials(path.as_ref()).map_err(Fault::invalid)?;
        if Path::new(path).is_absolute() || files::is_remote(path.as_ref()) {
            return Ok(AudioRef::file(path));
        }
        let mut candidates: Vec<_> =
            locked(&self.bases).iter().map(|base| base.join(path)).collect();
        if candidates.len() != 1 {
            for candidate in std::mem::take(&mut candidates) {
                candidates.extend(files::exists(&candidate)?.then_some(candidate));
            }
        }
        let found = match candidates.as_slice() {
            [] => std::path::absolute(path).map_err(|_| Fault::Missing(path.to_owned()))?,
            [only] => only.clone(),
            [first, second, ..] => {
                let (first, second) = (first.display(), second.display());
                return Err(Fault::invalid(format!(
                    "{path} could be {first} or {second}; use the column `audio`, which knows its source"
                )));
            }
        };
        Ok(AudioRef::file(found.to_string_lossy().into_owned()))
    }

    /// Decodes the audio that a reference points to.
    pub(crate) fn decode(&self, audio: AudioRef<'_>) -> Result<Waveform, Fault> {
        if audio.extension.is_composite() {
            return composite::decode(self, &audio);
        }
        let requested_rate = audio.rate;
        let mut span = self.open(audio)?;
        let waveform = span.read(0..u64::MAX)?;
        self.close(span);
        match requested_rate {
            Some(rate) if rate != waveform.rate => Ok(resample(waveform.signal(), rate)?),
            _ => Ok(waveform),
        }
    }

    pub(crate) fn open<'a>(&self, audio: AudioRef<'a>) -> Result<Span<'a>, Fault> {
        let key = Key::of(&audio);
        let cached = locked(&self.open).get_mut(&thread::current().id()).and_then(|readers| {
            let index = readers.iter().position(|(open, _)| *open == key)?;
            Some(readers.remove(index).1)
        });
        let reader = cached.map_or_else(|| self.open_reader(&audio), Ok)?;
        Span::new(audio, reader)
    }

    /// Adds a span to the decoding statistics. The recording stays open if the span is a segment.
    pub(crate) fn close(&self, span: Span<'_>) {
        let microseconds = span.frames * 1_000_000 / u64::from(span.rate());
        self.decoded_microseconds.fetch_add(microseconds, Relaxed);
        span.cancellation.count();
        if span.is_overrun {
            self.overruns.fetch_add(1, Relaxed);
        }
        if span.audio.start.is_some() || span.audio.duration.is_some() {
            self.keep(span);
        }
    }

    /// Keeps a span's recording open for this thread's next read.
    pub(crate) fn keep(&self, span: Span<'_>) {
        let mut open = locked(&self.open);
        let readers = open.entry(thread::current().id()).or_default();
        readers.push((Key::of(&span.audio), span.reader));
        let oldest = (readers.len() > OPEN_PER_THREAD).then(|| readers.remove(0));
        // Closing a file is slow, so release the lock first.
        drop(open);
        drop(oldest);
    }

    /// The length, channels and rate of the referenced audio. An unreadable recording gives `None`,
    /// and is listed in [`Self::unreadable`].
    pub(crate) fn format(&self, audio: &AudioRef<'_>) -> Result<Option<Format>, Fault> {
        if audio.extension.is_composite() {
            return composite::format(self, audio);
        }
        let Some(whole) = self.recording_header(audio)? else { return Ok(None) };
        let start = seconds_to_samples(audio.start.unwrap_or(0.0), whole.rate.into());
        let available = whole.frames.saturating_sub(start);
        let frames = frames_taken(audio, available, whole.rate);
        let rate = audio.rate.unwrap_or(whole.rate);
        let frames = frames.saturating_mul(rate.into()).div_ceil(whole.rate.into());
        Ok(Some(Format::waveform(
            frames as usize,
            if audio.channel.is_some() || audio.mono { 1 } else { whole.channels },
            rate,
        )))
    }

    /// The duration that the reference states, or else the one from the recording's header.
    pub(crate) fn seconds(&self, audio: &AudioRef<'_>) -> Result<Option<f64>, Fault> {
        match audio.duration {
            None => Ok(self.format(audio)?.map(|format| format.seconds())),
            stated => Ok(stated),
        }
    }

    pub(crate) fn unreadable(&self) -> HashMap<String, String> {
        let failed = |(key, header): (&Key, &Result<Header, String>)| {
            let audio = AudioRef {
                member: key.member.as_deref(),
                row: key.row,
                ..AudioRef::file(&key.path)
            };
            Some((audio.to_string(), header.as_ref().err()?.clone()))
        };
        self.headers
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .filter_map(failed)
            .collect()
    }

    pub(crate) fn take_decoded_seconds(&self) -> f64 {
        self.decoded_microseconds.swap(0, Relaxed) as f64 / 1e6
    }

    pub(crate) fn take_overruns(&self) -> u64 {
        self.overruns.swap(0, Relaxed)
    }

    pub(crate) fn close_all(&self) {
        locked(&self.open).clear();
        self.embedded.close_all();
        self.ffmpeg.clear();
    }

    /// Returns `None` for a bad file. An outage or a refused file is an error, because a null would
    /// let a filter drop the row silently.
    fn recording_header(&self, audio: &AudioRef<'_>) -> Result<Option<Header>, Fault> {
        let key = Key::of(audio);
        if let Some(known) = self.headers.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(known.as_ref().ok().copied());
        }
        let read = self.open_reader(audio).and_then(|mut reader| {
            let frames = reader.with(audio, AudioReader::frames)?;
            Ok(Header { frames, channels: reader.decoder.channels(), rate: reader.decoder.rate() })
        });
        if let Err(fault @ (Fault::Outage(_) | Fault::Refused(_))) = read {
            return Err(fault);
        }
        let header = read.as_ref().ok().copied();
        self.headers
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(key, read.map_err(|fault| fault.to_string()));
        Ok(header)
    }

    /// Opens a referenced file that holds no audio. The outer error is a check's refusal.
    pub(crate) fn open_file(&self, file: &AudioRef<'_>) -> Result<io::Result<File>, Fault> {
        self.check(file)?;
        Ok(open_file(file, &self.embedded))
    }

    fn check(&self, audio: &AudioRef<'_>) -> Result<(), Fault> {
        let checks = locked(&self.checks).clone();
        checks.iter().try_for_each(|check| check.check(audio))
    }

    fn open_reader(&self, audio: &AudioRef<'_>) -> Result<Reader, Fault> {
        self.check(audio)?;
        Reader::open(audio, &self.embedded, &self.ffmpeg)
    }
}

impl fmt::Debug for Recordings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recordings").field("bases", &self.bases).finish_non_exhaustive()
    }
}
