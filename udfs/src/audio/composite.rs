//! Audio that is stacked from a file for each channel, or that its manifest transforms.
//!
//! Times and lengths are rounded as Lhotse rounds them, so that a cut has the same samples here.

use wavefeed_dsp::{Waveform, resample, resample_by, seconds_to_samples};
use wavefeed_tensor::{AudioRef, Fault, Format, Transform};

use super::Recordings;
use super::span::{OVERRUN_SECONDS, frames_taken};

/// Like [`Recordings::format`].
pub(super) fn format(
    recordings: &Recordings,
    audio: &AudioRef<'_>,
) -> Result<Option<Format>, Fault> {
    Ok(stacked_format(recordings, audio)?.map(|stacked| result_format(audio, stacked)))
}

/// Like [`Recordings::decode`].
pub(super) fn decode(recordings: &Recordings, audio: &AudioRef<'_>) -> Result<Waveform, Fault> {
    let Some(stacked) = stacked_format(recordings, audio)? else {
        // Opening the files again gives the error of the one that is unreadable.
        audio.files().try_for_each(|file| recordings.open(whole(file)).map(drop))?;
        return Err(Fault::invalid(format!("{audio} changed while it was read")));
    };
    let in_files = |seconds| before_transforms(seconds, stacked.rate, &audio.extension.transforms);
    let (start, duration) = (audio.start.map(in_files), audio.duration.map(in_files));
    let parts = audio.files().map(|file| recordings.decode(AudioRef { start, duration, ..file }));
    let mut waveform = stack(audio, parts.collect::<Result<_, _>>()?)?;
    for &transform in &audio.extension.transforms {
        match transform {
            Transform::Speed(factor) => waveform = resample_by(waveform.signal(), factor)?,
            Transform::Rate(rate) => waveform = resample(waveform.signal(), rate)?,
            Transform::Volume(factor) => {
                waveform.samples.iter_mut().for_each(|sample| *sample *= factor as f32);
            }
        }
    }
    // Each step rounds the length, which can leave it a sample or two from the stated one.
    let frames = result_format(audio, stacked).frames.max(1);
    waveform.samples.resize(frames * waveform.channels, 0.0);
    Ok(waveform)
}

fn whole(file: AudioRef<'_>) -> AudioRef<'_> {
    AudioRef { start: None, duration: None, ..file }
}

/// The format of the whole files, stacked and not yet transformed.
fn stacked_format(recordings: &Recordings, audio: &AudioRef<'_>) -> Result<Option<Format>, Fault> {
    let formats = audio.files().map(|file| recordings.format(&whole(file)));
    let add = |all: Format, next: Format| Format {
        frames: all.frames.max(next.frames),
        channels: all.channels + next.channels,
        ..all
    };
    let formats = formats.collect::<Result<Option<Vec<_>>, _>>()?;
    Ok(formats.and_then(|formats| formats.into_iter().reduce(add)))
}

/// The format of the referenced segment after the transforms.
fn result_format(audio: &AudioRef<'_>, stacked: Format) -> Format {
    let (mut frames, mut rate) = (stacked.frames as f64, stacked.rate);
    for &transform in &audio.extension.transforms {
        match transform {
            Transform::Speed(factor) => frames = round(frames / factor, factor >= 1.0),
            Transform::Rate(new) => {
                frames = (frames * f64::from(new) / f64::from(rate)).round();
                rate = new;
            }
            Transform::Volume(_) => {}
        }
    }
    let start = seconds_to_samples(audio.start.unwrap_or(0.0), rate.into());
    let frames = frames_taken(audio, (frames as u64).saturating_sub(start), rate);
    Format::waveform(frames as usize, stacked.channels, rate)
}

/// Converts a time in the transformed audio to a time in files of the rate `file_rate`.
fn before_transforms(seconds: f64, file_rate: u32, transforms: &[Transform]) -> f64 {
    let rate_after = |transforms: &[Transform]| {
        let last = transforms.iter().rev().find_map(|transform| match transform {
            Transform::Rate(rate) => Some(*rate),
            _ => None,
        });
        f64::from(last.unwrap_or(file_rate))
    };
    let undo = |seconds: f64, (index, transform): (usize, &Transform)| match *transform {
        Transform::Speed(factor) => {
            let rate = rate_after(transforms);
            round(round(seconds * rate, true) * factor, factor <= 1.0) / rate
        }
        Transform::Rate(_) => {
            let rate = rate_after(&transforms[..index]);
            round(seconds * rate, true) / rate
        }
        Transform::Volume(_) => seconds,
    };
    transforms.iter().enumerate().rev().fold(seconds, undo)
}

/// Rounds a number of samples. A number within floating-point error of a half counts as a half.
fn round(samples: f64, is_half_up: bool) -> f64 {
    (samples + if is_half_up { 1e-6 } else { -1e-6 }).round()
}

/// Interleaves the channels of all parts. A part that is slightly short ends in silence.
fn stack(audio: &AudioRef<'_>, mut parts: Vec<Waveform>) -> Result<Waveform, Fault> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let frames = parts.iter().map(|part| part.signal().frames()).max().unwrap_or(0);
    let (rate, channels) = (parts[0].rate, parts.iter().map(|part| part.channels).sum());
    for (part, file) in parts.iter().zip(audio.files()) {
        if part.rate != rate {
            return Err(Fault::invalid(format!(
                "{file} has {} Hz and {audio} has {rate} Hz; the channels of a recording need one rate",
                part.rate
            )));
        }
        let missing = (frames - part.signal().frames()) as f64 / f64::from(rate);
        if missing >= OVERRUN_SECONDS {
            return Err(Fault::invalid(format!(
                "{file} is {missing:.3} s shorter than another channel of its recording; replace the file if it was cut short"
            )));
        }
    }
    let (mut samples, mut first) = (vec![0.0; frames * channels], 0);
    for part in parts {
        for (into, frame) in samples.chunks_mut(channels).zip(part.samples.chunks(part.channels)) {
            into[first..first + part.channels].copy_from_slice(frame);
        }
        first += part.channels;
    }
    Ok(Waveform { samples, channels, rate })
}
