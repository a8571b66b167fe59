//! Reads the packets of ADTS, Matroska, MP4 and Ogg through symphonia's demuxers.

use std::ops::Range;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_MP1, CODEC_ID_MP2, CODEC_ID_MP3, CODEC_ID_VORBIS,
};
use symphonia::core::formats::{FormatReader, Track, TrackFlags};
use symphonia::core::packet::Packet as OwnedPacket;
use symphonia::default::formats::{AdtsReader, IsoMp4Reader, MkvReader, OggReader};

use super::clock::Clock;
use super::codec::Codec;
use super::packet::{Packet, Packets};
use super::{matroska, mp4, mp4_times, mpeg_header, ogg};
use crate::decode::error::{DecodeError, Result, damaged, from_symphonia, unsupported};
use crate::decode::source::Source;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::decode) enum Container {
    Adts,
    Matroska,
    Mp4,
    Ogg,
}

impl Container {
    fn reader(self, source: &Source) -> Result<Box<dyn FormatReader>> {
        fn boxed(reader: impl FormatReader + 'static) -> Box<dyn FormatReader> {
            Box::new(reader)
        }
        let (stream, options) = (source.stream(), Default::default());
        let reader = match self {
            Self::Adts => AdtsReader::try_new(stream, options).map(boxed),
            Self::Matroska => MkvReader::try_new(stream, options).map(boxed),
            Self::Mp4 => IsoMp4Reader::try_new(stream, options).map(boxed),
            Self::Ogg => OggReader::try_new(stream, options).map(boxed),
        };
        reader.map_err(from_symphonia)
    }
}

pub(super) struct Demuxer {
    source: Source,
    container: Container,
    reader: Box<dyn FormatReader>,
    track: Track,
    is_ogg_vorbis: bool,
    packets_read: u64,
    /// The timestamp of the first frame that is decoded.
    first_timestamp: Option<i64>,
    /// The last position of an Ogg stream that has no end flag.
    unflagged_end: Option<u64>,
    clock: Option<Clock>,
    packet: Option<OwnedPacket>,
}

impl Demuxer {
    pub(super) fn open(
        mut source: Source,
        container: Container,
        stream: Option<usize>,
    ) -> Result<(Self, Codec)> {
        // symphonia reports a truncated file as malformed, or reads it as a shorter file.
        match container {
            Container::Mp4 => mp4::ensure_complete(&mut source)?,
            Container::Matroska => matroska::ensure_complete(&mut source)?,
            // Only the video's own codec can say when the video starts.
            Container::Ogg if ogg::has_video(&mut source)? => return Err(unsupported("Ogg video")),
            _ => {}
        }
        let reader = container.reader(&source)?;
        let mut tracks = reader.tracks().to_vec();
        if container == Container::Ogg {
            let serials = ogg::serials(&mut source)?;
            tracks.sort_by_key(|track| serials.iter().position(|&serial| serial == track.id));
        }
        let (track, params) = choose(&tracks, stream)?;
        if container == Container::Mp4 {
            mp4::ensure_known_byte_order(params.codec)?;
        }
        let clock = match container {
            Container::Matroska => Some(Clock::new(&tracks, track.id, None)),
            Container::Mp4 => {
                let times = mp4_times::of_track(&mut source, track.id)?;
                Some(Clock::new(&tracks, track.id, Some(times)))
            }
            Container::Adts | Container::Ogg => None,
        };
        let mut params = params.clone();
        let mut demuxer = Self {
            source,
            container,
            reader,
            track: track.clone(),
            is_ogg_vorbis: container == Container::Ogg && params.codec == CODEC_ID_VORBIS,
            packets_read: 0,
            first_timestamp: None,
            unflagged_end: None,
            clock,
            packet: None,
        };
        // Containers omit or misstate the parameters that every MPEG frame header has.
        if matches!(params.codec, CODEC_ID_MP1 | CODEC_ID_MP2 | CODEC_ID_MP3)
            && let Some(header) =
                demuxer.next()?.and_then(|packet| mpeg_header::Header::parse(packet.data))
        {
            params = header.params();
        }
        Ok((demuxer, Codec::new(params)?))
    }

    fn next_of_any_track(&mut self) -> Result<Option<OwnedPacket>> {
        // A few bytes of an index can claim billions of empty packets.
        self.packets_read += 1;
        if self.packets_read > self.source.len() {
            return Err(damaged("it lists more packets than it has bytes"));
        }
        match self.reader.next_packet().map_err(from_symphonia) {
            // A live recording ends this way too. `matroska::valid_range` detects real truncation.
            Err(DecodeError::Truncated(_)) if self.container == Container::Matroska => Ok(None),
            Err(DecodeError::Truncated(_)) if self.container == Container::Ogg => {
                let end = ogg::last_position(&mut self.source, Some(self.track.id))?;
                self.unflagged_end = Some(end).filter(|_| self.track.num_frames.is_none());
                Ok(None)
            }
            result => result,
        }
    }
}

fn choose(tracks: &[Track], stream: Option<usize>) -> Result<(&Track, &AudioCodecParameters)> {
    let audio: Vec<_> = tracks
        .iter()
        .filter_map(|track| Some((track, track.codec_params.as_ref()?.audio()?)))
        .collect();
    if audio.is_empty() {
        return Err(unsupported("a container with no audio stream of a known codec"));
    }
    let default = || audio.iter().position(|(track, _)| track.flags.contains(TrackFlags::DEFAULT));
    let wanted = stream.or_else(default).unwrap_or(0);
    audio.get(wanted).copied().ok_or(DecodeError::NoSuchStream { wanted, count: audio.len() })
}

impl Packets for Demuxer {
    fn rewind(&mut self) -> Result<()> {
        if self.packets_read > 0 {
            self.reader = self.container.reader(&self.source)?;
            self.packets_read = 0;
            self.clock.iter_mut().for_each(Clock::rewind);
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Packet<'_>>> {
        while let Some(packet) = self.next_of_any_track()? {
            let timestamp = self.clock.as_mut().and_then(|clock| clock.see(&packet));
            if packet.track_id != self.track.id || packet.data.is_empty() {
                continue;
            }
            self.first_timestamp.get_or_insert(packet.pts.saturating_add(packet.trim_start).get());
            // A Vorbis packet's length depends on the setup header, which the Ogg reader parses.
            let frames = self.is_ogg_vorbis.then(|| packet.dur.get() + packet.trim_end.get());
            return Ok(Some(Packet { data: &self.packet.insert(packet).data, frames, timestamp }));
        }
        Ok(None)
    }

    fn valid_range(&mut self, decoded: u64, codec: &Codec) -> Result<Range<u64>> {
        let (source, track) = (&mut self.source, &self.track);
        match self.container {
            Container::Adts => Ok(0..decoded),
            Container::Matroska => matroska::valid_range(source, track.id, decoded, codec),
            Container::Mp4 => mp4::valid_range(source, track, decoded, codec),
            Container::Ogg => {
                let first = self.first_timestamp.unwrap_or(0);
                ogg::valid_range(track, first, self.unflagged_end, decoded, codec)
            }
        }
    }

    fn lead_seconds(&self, delay_seconds: f64) -> f64 {
        self.clock.as_ref().map_or(0.0, |clock| clock.lead_seconds(delay_seconds))
    }
}
