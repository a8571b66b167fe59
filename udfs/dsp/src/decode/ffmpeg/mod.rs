//! Decodes, with the `ffmpeg` on `PATH`, what the built-in decoders do not support.
//!
//! ffmpeg never sees a path from a manifest. It gets a temporary copy of the recording, and one
//! demuxer from [`demuxers`], and writes all the samples to a temporary file that [`cache`] keeps.

mod amr;
mod cache;
pub(super) mod demuxers;
mod process;
mod program;

use std::fs::File;
use std::io::{Seek, Write};
use std::time::{Duration, Instant};

pub use cache::FfmpegCache;
pub use program::ffmpeg_version;

use super::AudioReader;
use super::error::{DecodeError, Result, truncated};
use super::headers::sphere;
use super::packets::{adts, mp4_times, ogg};
use super::source::Source;
use demuxers::Demuxer;

/// A run that fails within this time did not reach the time limit, and may be tried another way.
const EARLY_FAILURE: Duration = Duration::from_secs(10);

/// A recording that only ffmpeg decodes. Pass it to [`FfmpegCache::open`].
pub struct NeedsFfmpeg {
    source: Source,
    demuxer: Demuxer,
    stream: Option<usize>,
    /// The length of the audio, if its codec is AMR.
    amr_seconds: Option<f64>,
    is_wma: bool,
    /// What the built-in decoders do not support.
    unsupported: String,
}

impl NeedsFfmpeg {
    /// Fails if the file is truncated, where its container shows that: ffmpeg would read it as a
    /// shorter recording.
    pub(super) fn new(source: Source, stream: Option<usize>, unsupported: String) -> Result<Self> {
        let mut source = super::sniff::without_id3(source)?;
        let Some(demuxer) = demuxers::detect(&mut source)? else {
            return Err(DecodeError::Unsupported(unsupported));
        };
        match demuxer {
            Demuxer::ADTS => source = adts::whole_frames(source)?,
            Demuxer::OGG | Demuxer::OGG_VIDEO => ogg::ensure_intact(&mut source)?,
            _ => demuxers::ensure_stated_size(&mut source, demuxer)?,
        }
        let amr_seconds = match demuxer {
            Demuxer::MP4 => mp4_times::amr_seconds(&mut source)?,
            _ => amr::seconds(&mut source)?,
        };
        let is_wma = demuxers::is_wma(&mut source, demuxer)?;
        Ok(Self { source, demuxer, stream, amr_seconds, is_wma, unsupported })
    }

    /// Runs ffmpeg, and returns a temporary WAV file.
    fn decode(mut self) -> Result<File> {
        let Some(program) = program::find() else {
            return Err(DecodeError::NoFfmpeg(self.unsupported));
        };
        let mut input = tempfile::tempfile().map_err(DecodeError::Temporary)?;
        let mut offset = 0;
        while offset < self.source.len() {
            let bytes = self.source.at_least(offset, 1)?;
            input.write_all(bytes).map_err(DecodeError::Temporary)?;
            offset += bytes.len() as u64;
        }
        let run = |with_video| {
            let mut input = input.try_clone().map_err(DecodeError::Temporary)?;
            input.rewind().map_err(DecodeError::Temporary)?;
            process::run(&program, &self.arguments(with_video), input, offset)
        };
        // In broadcasts and Ogg, ffmpeg counts time from the first stream in use, so the video is
        // used too. That fails if the capture is too short to describe its video.
        let with_video = self.demuxer.is_broadcast || self.demuxer == Demuxer::OGG_VIDEO;
        let started = Instant::now();
        let output = match run(with_video) {
            Err(DecodeError::Ffmpeg(_)) if with_video && started.elapsed() < EARLY_FAILURE => {
                run(false)
            }
            output => output,
        }?;
        self.ensure_stated_length(&output)?;
        Ok(output)
    }

    /// ffmpeg reads truncated shorten as a shorter recording.
    fn ensure_stated_length(&mut self, output: &File) -> Result<()> {
        if self.demuxer == Demuxer::SPHERE {
            let stated = sphere::stated_frames(&mut self.source)?;
            let output = output.try_clone().map_err(DecodeError::Temporary)?;
            let held = AudioReader::open(output, None)?.frames()?;
            if held < stated {
                return Err(truncated(format!("it holds {held} of its {stated} samples")));
            }
        }
        Ok(())
    }

    fn arguments(&self, with_video: bool) -> Vec<String> {
        let Demuxer { name, has_timeline, is_broadcast } = self.demuxer;
        let on_damage = match self.amr_seconds {
            Some(_) => "-max_error_rate 1",
            // Broadcasts and AVI files often start or end within a packet. The timeline keeps the
            // time of any packet that is lost.
            None if is_broadcast || self.demuxer == Demuxer::AVI => "-fflags +discardcorrupt",
            // The pages are checked already, and `-xerror` would stop where a chain's times restart.
            None if self.demuxer == Demuxer::OGG => "-max_error_rate 0.5",
            // By default, ffmpeg closes a gap of over 10 s in Ogg.
            None if self.demuxer == Demuxer::OGG_VIDEO => {
                "-max_error_rate 0.5 -dts_delta_threshold 3600"
            }
            None => "-xerror",
        };
        let mut line = format!(
            "-nostdin -v error {on_damage} -protocol_whitelist file -format_whitelist {name} \
             -threads 1 -f {name} -i file:/dev/stdin -vn -sn -dn -map_metadata -1 -map_chapters -1"
        );
        if let Some(stream) = self.stream {
            line += &format!(" -map 0:a:{stream}");
        }
        if let Some(seconds) = self.amr_seconds {
            line += " -af aresample=async=1:first_pts=0:min_hard_comp=0.01";
            line += &format!(",apad=whole_dur={seconds:.3}");
        } else if self.is_wma {
            // With no video to match, the delay that the decoder skips must not become silence.
            line += " -af aresample=async=1";
        } else if has_timeline {
            line += " -af aresample=async=1:first_pts=0";
        }
        line += " -c:a pcm_f32le -f wav pipe:1";
        if with_video {
            line += " -map 0:V? -map 0:a:0? -c copy -f null -";
        }
        line.split(' ').map(str::to_owned).collect()
    }
}
