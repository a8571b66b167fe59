//! The segment of an open recording that a reference selects.

use std::ops::Range;

use wavefeed_dsp::{AudioReader, Waveform, mono, seconds_to_samples};
use wavefeed_tensor::{AudioRef, Fault};

use super::Cancellation;
use super::reader::Reader;

/// Manifests round their times, and lossy codecs change a length a little.
pub(super) const OVERRUN_SECONDS: f64 = 0.5;

/// A duration without a start is often estimated from the file size.
const OVERRUN_SECONDS_WITHOUT_START: f64 = 2.0;

/// A duration without a start means the whole recording if it is less than this much shorter.
const ROUNDING_SECONDS: f64 = 0.01;

/// A reference whose times have been checked against its recording.
pub(crate) struct Span<'a> {
    pub(super) audio: AudioRef<'a>,
    pub(super) reader: Reader,
    start: u64,
    /// At least one.
    pub(crate) frames: u64,
    /// Whether the reference extends past the end of the recording, by more than rounding explains.
    pub(super) is_overrun: bool,
    /// Whether the caller mixes down the chunks that it reads.
    pub(crate) is_mixed_later: bool,
    pub(super) cancellation: Cancellation,
}

impl<'a> Span<'a> {
    pub(super) fn new(audio: AudioRef<'a>, mut reader: Reader) -> Result<Self, Fault> {
        let rate = reader.decoder.rate();
        let (start, wanted) = start_and_length(&audio, rate)?;
        let length = reader.with(&audio, AudioReader::frames)?;
        let frames = frames_taken(&audio, length.saturating_sub(start), rate);
        let missing = wanted.unwrap_or(0).saturating_sub(frames);
        let allowed =
            if audio.start.is_some() { OVERRUN_SECONDS } else { OVERRUN_SECONDS_WITHOUT_START };
        if frames == 0 || missing as f64 >= allowed * f64::from(rate) {
            return Err(overrun(&audio, length, rate));
        }
        let channels = reader.decoder.channels();
        if let Some(channel) = audio.channel.filter(|&channel| channel as usize >= channels) {
            return Err(Fault::invalid(format!(
                "{audio} has no channel {channel}; it has {channels}, counted from 0"
            )));
        }
        let is_overrun = missing > seconds_to_samples(ROUNDING_SECONDS, rate.into());
        let cancellation = Cancellation::default();
        Ok(Self { audio, reader, start, frames, is_overrun, is_mixed_later: false, cancellation })
    }

    /// The recording's own sample rate, even if the reference requests another.
    pub(crate) fn rate(&self) -> u32 {
        self.reader.decoder.rate()
    }

    /// The recording's channel count, even if the reference selects one channel.
    pub(crate) fn channels(&self) -> usize {
        self.reader.decoder.channels()
    }

    /// Whether the span can be read in chunks at no extra cost. A segment that fits in the
    /// decoder's buffer is better read whole, because the next segment may overlap it.
    pub(crate) fn suits_streaming(&self) -> bool {
        let samples = self.frames.saturating_mul(self.channels() as u64);
        self.audio.rate.is_none_or(|rate| rate == self.rate())
            && !self.audio.extension.is_composite()
            && (self.audio.start.is_none() || samples > AudioReader::KEPT_SAMPLES)
    }

    /// Reads a range of frames, counted from the span's start and clamped to its end.
    pub(crate) fn read(&mut self, frames: Range<u64>) -> Result<Waveform, Fault> {
        let count = frames.end.min(self.frames).saturating_sub(frames.start);
        let first = self.start + frames.start;
        let samples = self.reader.with(&self.audio, |decoder| decoder.read(first, Some(count)))?;
        let waveform = Waveform { samples, channels: self.channels(), rate: self.rate() };
        if self.audio.channel.is_none() && (self.audio.mono || self.is_mixed_later) {
            self.cancellation.add(waveform.signal());
        }
        Ok(match self.audio.channel {
            _ if waveform.channels == 1 => waveform,
            Some(channel) => wavefeed_dsp::channel(waveform.signal(), channel as usize)?,
            None if self.audio.mono => mono(waveform.signal()),
            None => waveform,
        })
    }
}

/// How many frames a reference selects, out of those `available` after its start.
pub(super) fn frames_taken(audio: &AudioRef<'_>, available: u64, rate: u32) -> u64 {
    let frames = |seconds| seconds_to_samples(seconds, rate.into());
    let rounding = if audio.start.is_some() { 0 } else { frames(ROUNDING_SECONDS) };
    let wanted = audio.duration.map(frames);
    wanted.filter(|wanted| available >= wanted.saturating_add(rounding)).unwrap_or(available)
}

/// A reference's first frame and, if it states a duration, its length in frames.
fn start_and_length(audio: &AudioRef<'_>, rate: u32) -> Result<(u64, Option<u64>), Fault> {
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
