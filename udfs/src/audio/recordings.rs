//! Opens the recordings that references name, and cuts their segments.

use std::collections::HashMap;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::{fmt, mem};

use wavefeed_dsp::{AudioReader, DecodeError, Waveform, mono, resample, seconds_to_samples};
use wavefeed_files::{self as files, File, locked};

use super::AudioRef;
use super::embedded::Embedded;
use crate::{Fault, Format};

/// Manifests round their times, and lossy codecs change a length a little.
const OVERRUN_SECONDS: f64 = 0.5;

/// A duration without a start is often a guess from the size of the file.
const OVERRUN_SECONDS_WITHOUT_START: f64 = 2.0;

/// A duration without a start that falls this little short is the whole recording's, rounded.
const ROUNDING_SECONDS: f64 = 0.01;

/// A row may read a mix and its stems, and the next row the same files again.
const OPEN_PER_THREAD: usize = 8;

/// What identifies a recording, whatever part of it is wanted.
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
    /// Kept open so that a recording is decoded once for all its segments.
    open: Mutex<HashMap<ThreadId, Vec<(Key, AudioReader)>>>,
    headers: Mutex<HashMap<Key, Result<Header, String>>>,
    embedded: Embedded,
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

    /// The file that a path given as text means.
    pub(crate) fn locate<'a>(&self, path: &'a str) -> Result<AudioRef<'a>, Fault> {
        files::refuse_credentials(path.as_ref()).map_err(Fault::invalid)?;
        if Path::new(path).is_absolute() || files::is_remote(path.as_ref()) {
            return Ok(AudioRef::file(path));
        }
        let mut candidates: Vec<_> =
            locked(&self.bases).iter().map(|base| base.join(path)).collect();
        if candidates.len() != 1 {
            candidates.retain(|candidate| files::exists(candidate));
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

    /// The sound that a reference means.
    pub(crate) fn decode(&self, audio: &AudioRef<'_>) -> Result<Waveform, Fault> {
        let mut reader = self.borrow_reader(audio)?;
        let (rate, channels) = (reader.rate(), reader.channels());
        let (start, wanted) = span(audio, rate)?;
        let reach = wanted.map(|wanted| wanted.saturating_add(rounding(audio, rate)));
        let mut samples = reader.read(start, reach).map_err(|cause| undecodable(audio, cause))?;
        let frames = frames_taken(audio, (samples.len() / channels) as u64, rate);
        samples.truncate(frames as usize * channels);
        if frames == 0 || is_overrun(audio, wanted, frames, rate) {
            let length = reader.frames().map_err(|cause| undecodable(audio, cause))?;
            return Err(overrun(audio, length, rate));
        }
        if wanted.is_some_and(|wanted| {
            wanted > frames + seconds_to_samples(ROUNDING_SECONDS, rate.into())
        }) {
            self.overruns.fetch_add(1, Relaxed);
        }
        if audio.start.is_some() || audio.duration.is_some() {
            self.return_reader(audio, reader);
        }
        self.decoded_microseconds.fetch_add(frames * 1_000_000 / u64::from(rate), Relaxed);

        let mut sound = Waveform { samples, channels, rate };
        if let Some(channel) = chosen_channel(audio, channels)?.filter(|_| channels > 1) {
            let samples = sound.samples.iter().skip(channel).step_by(channels).copied().collect();
            sound = Waveform { samples, channels: 1, rate };
        } else if audio.mono && channels > 1 {
            sound = mono(sound.signal());
        }
        match audio.rate {
            Some(asked) if asked != rate => Ok(resample(sound.signal(), asked)?),
            _ => Ok(sound),
        }
    }

    /// The length, channels and rate of a reference's sound; none if its recording cannot be read,
    /// which is noted in [`Self::unreadable`].
    pub(crate) fn format(&self, audio: &AudioRef<'_>) -> Option<Format> {
        let whole = self.recording_header(audio)?;
        let start = seconds_to_samples(audio.start.unwrap_or(0.0), whole.rate.into());
        let left = whole.frames.saturating_sub(start);
        let frames = frames_taken(audio, left, whole.rate);
        let rate = audio.rate.unwrap_or(whole.rate);
        let frames = frames.saturating_mul(rate.into()).div_ceil(whole.rate.into());
        Some(Format::waveform(
            frames as usize,
            if audio.channel.is_some() || audio.mono { 1 } else { whole.channels },
            rate,
        ))
    }

    /// The duration that a reference states, or else that of its header.
    pub(crate) fn seconds(&self, audio: &AudioRef<'_>) -> Option<f64> {
        audio.duration.or_else(|| self.format(audio).map(|format| format.seconds()))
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
        locked(&self.headers).iter().filter_map(failed).collect()
    }

    pub(crate) fn take_decoded_seconds(&self) -> f64 {
        self.decoded_microseconds.swap(0, Relaxed) as f64 / 1e6
    }

    pub(crate) fn take_overruns(&self) -> u64 {
        self.overruns.swap(0, Relaxed)
    }

    pub(crate) fn close_all(&self) {
        drop(mem::take(&mut *locked(&self.open)));
        self.embedded.close_all();
    }

    fn recording_header(&self, audio: &AudioRef<'_>) -> Option<Header> {
        let key = Key::of(audio);
        if let Some(known) = locked(&self.headers).get(&key) {
            return known.as_ref().ok().copied();
        }
        let outages = files::Outages::from_now();
        let read = self.open_reader(audio).and_then(|mut reader| {
            let frames = reader.frames().map_err(|cause| undecodable(audio, cause))?;
            Ok(Header { frames, channels: reader.channels(), rate: reader.rate() })
        });
        let header = read.as_ref().ok().copied();
        if read.is_ok() || outages.check().is_ok() {
            locked(&self.headers).insert(key, read.map_err(|fault| fault.to_string()));
        }
        header
    }

    fn borrow_reader(&self, audio: &AudioRef<'_>) -> Result<AudioReader, Fault> {
        let key = Key::of(audio);
        let kept = locked(&self.open).get_mut(&thread::current().id()).and_then(|readers| {
            let index = readers.iter().position(|(open, _)| *open == key)?;
            Some(readers.remove(index).1)
        });
        kept.map_or_else(|| self.open_reader(audio), Ok)
    }

    fn return_reader(&self, audio: &AudioRef<'_>, reader: AudioReader) {
        let mut open = locked(&self.open);
        let readers = open.entry(thread::current().id()).or_default();
        readers.push((Key::of(audio), reader));
        let oldest = (readers.len() > OPEN_PER_THREAD).then(|| readers.remove(0));
        // Closing a file takes a while, and other threads want the lock.
        drop(open);
        drop(oldest);
    }

    fn open_reader(&self, audio: &AudioRef<'_>) -> Result<AudioReader, Fault> {
        let stream = audio.stream.map(|stream| stream as usize);
        let open = || match (audio.member.zip(audio.row), audio.offset.zip(audio.size)) {
            (Some((column, row)), _) => {
                let bytes =
                    self.embedded.read(&audio.path, column, row).map_err(DecodeError::Io)?;
                AudioReader::open(Cursor::new(bytes), stream)
            }
            (None, range) => {
                let path = Path::new(&*audio.path);
                let part = |(offset, size)| File::open_part(path, offset, size);
                let file = range.map_or_else(|| File::open(path), part);
                AudioReader::open(file.map_err(DecodeError::Io)?, stream)
            }
        };
        open().map_err(|cause| undecodable(audio, cause))
    }
}

impl fmt::Debug for Recordings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recordings").field("bases", &self.bases).finish_non_exhaustive()
    }
}

/// The first frame of a reference, and how many it wants.
fn span(audio: &AudioRef<'_>, rate: u32) -> Result<(u64, Option<u64>), Fault> {
    let start = audio.start.unwrap_or(0.0);
    if !start.is_finite() || start < 0.0 {
        return Err(Fault::invalid(format!(
            "{audio}: the start is {start} s; it must be 0 or more"
        )));
    }
    let frames = |seconds| seconds_to_samples(seconds, rate.into());
    match audio.duration {
        Some(duration) if !duration.is_finite() || frames(duration) == 0 => {
            Err(Fault::invalid(format!(
                "{audio}: the duration is {duration} s; it must be the length of the segment, above 0"
            )))
        }
        duration => Ok((frames(start), duration.map(frames))),
    }
}

fn chosen_channel(audio: &AudioRef<'_>, channels: usize) -> Result<Option<usize>, Fault> {
    match audio.channel.map(|channel| channel as usize) {
        Some(channel) if channel >= channels => Err(Fault::invalid(format!(
            "{audio} has no channel {channel}; it has {channels}, counted from 0"
        ))),
        channel => Ok(channel),
    }
}

/// How many frames a reference may take beyond its duration, to reach the end of the recording.
fn rounding(audio: &AudioRef<'_>, rate: u32) -> u64 {
    if audio.start.is_some() { 0 } else { seconds_to_samples(ROUNDING_SECONDS, rate.into()) }
}

/// How many of the frames that follow its start a reference takes.
fn frames_taken(audio: &AudioRef<'_>, left: u64, rate: u32) -> u64 {
    let wanted = audio.duration.map(|seconds| seconds_to_samples(seconds, rate.into()));
    wanted.filter(|wanted| left >= wanted.saturating_add(rounding(audio, rate))).unwrap_or(left)
}

fn is_overrun(audio: &AudioRef<'_>, wanted: Option<u64>, found: u64, rate: u32) -> bool {
    let allowed =
        if audio.start.is_some() { OVERRUN_SECONDS } else { OVERRUN_SECONDS_WITHOUT_START };
    wanted.is_some_and(|wanted| wanted.saturating_sub(found) as f64 >= allowed * f64::from(rate))
}

fn overrun(audio: &AudioRef<'_>, frames: u64, rate: u32) -> Fault {
    if frames == 0 {
        return Fault::invalid(format!(
            "{audio} holds no samples; replace the file or drop its row"
        ));
    }
    let (length, start) = (frames as f64 / f64::from(rate), audio.start.unwrap_or(0.0));
    let end =
        audio.duration.map_or("the end".into(), |duration| format!("{:.3} s", start + duration));
    Fault::invalid(format!(
        "{audio} is {length:.3} s long, but the row asks for {start:.3} s to {end}; correct the row's times, or replace the file if it was cut short"
    ))
}

fn undecodable(audio: &AudioRef<'_>, cause: DecodeError) -> Fault {
    match cause {
        DecodeError::Io(error) if error.kind() == io::ErrorKind::NotFound => {
            Fault::Missing(audio.path.to_string())
        }
        cause => Fault::Undecodable { audio: audio.to_string(), cause },
    }
}
