//! Converts the timestamps of Matroska and MP4 to seconds, and finds when the audio starts.

use symphonia::core::codecs::CodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_VORBIS;
use symphonia::core::formats::Track;
use symphonia::core::packet::Packet;

use super::mp4_times::TrackTimes;
use super::packet::Timestamp;
use super::timeline::MIN_LEAD_SECONDS;

/// Sees the packets of all tracks, in the order of the file.
pub(super) struct Clock {
    audio_track: u32,
    /// Each track's id, and the seconds in one tick of its clock.
    ticks: Vec<(u32, f64)>,
    has_video: bool,
    is_vorbis: bool,
    /// `None` for Matroska, whose packets' timestamps say everything.
    mp4: Option<TrackTimes>,
    audio_packets: u64,
    /// What the current fragment adds to symphonia's timestamps, in ticks.
    fragment_shift: f64,
    first_audio: Option<f64>,
    /// The time of the second Vorbis packet, which is the first to decode to any samples.
    first_vorbis_output: Option<f64>,
    earliest_other: f64,
}

impl Clock {
    pub(super) fn new(tracks: &[Track], audio_track: u32, mp4: Option<TrackTimes>) -> Self {
        let tick = |track: &Track| {
            let base = track.time_base?;
            Some((track.id, f64::from(base.numer.get()) / f64::from(base.denom.get())))
        };
        let is_video =
            |track: &Track| matches!(track.codec_params, Some(CodecParameters::Video(_)));
        let params = tracks
            .iter()
            .find(|track| track.id == audio_track)
            .and_then(|track| track.codec_params.as_ref()?.audio());
        Self {
            audio_track,
            ticks: tracks.iter().filter_map(tick).collect(),
            has_video: tracks.iter().any(is_video),
            is_vorbis: params.is_some_and(|params| params.codec == CODEC_ID_VORBIS),
            mp4,
            audio_packets: 0,
            fragment_shift: 0.0,
            first_audio: None,
            first_vorbis_output: None,
            earliest_other: f64::INFINITY,
        }
    }

    pub(super) fn rewind(&mut self) {
        (self.audio_packets, self.fragment_shift) = (0, 0.0);
    }

    /// Notes a packet of any track, and returns its timestamp if it belongs to the audio track.
    pub(super) fn see(&mut self, packet: &Packet) -> Option<Timestamp> {
        let &(_, tick) = self.ticks.iter().find(|(id, _)| *id == packet.track_id)?;
        let ticks = packet.pts.get() as f64;
        if packet.track_id != self.audio_track {
            self.earliest_other = self.earliest_other.min(ticks * tick);
            return None;
        }
        if let Some(TrackTimes { fragments, .. }) = &self.mp4
            && let Ok(index) = fragments.binary_search_by_key(&self.audio_packets, |it| it.packet)
        {
            self.fragment_shift = fragments[index].ticks as f64 - ticks;
        }
        self.audio_packets += 1;
        let seconds = (ticks + self.fragment_shift) * tick;
        self.first_audio.get_or_insert(seconds);
        if self.is_vorbis && self.audio_packets == 2 {
            self.first_vorbis_output = Some(seconds);
        }
        Some(Timestamp { seconds, has_video: self.has_video })
    }

    /// How long after the earliest track the audio starts, once `delay_seconds` are trimmed from
    /// it. Called after the last packet.
    pub(super) fn lead_seconds(&self, delay_seconds: f64) -> f64 {
        match (&self.mp4, self.first_audio) {
            (Some(times), _) => times.lead_seconds,
            (None, Some(first)) => {
                // Another audio track has a negative timestamp for its own delay.
                let (start, origin) = (first + delay_seconds, self.earliest_other.max(0.0));
                // Tracks whose first packets have the same time start together, in any codec.
                match start - origin > MIN_LEAD_SECONDS {
                    true => self.first_vorbis_output.map_or(start, |it| it.max(start)) - origin,
                    false => 0.0,
                }
            }
            (None, None) => 0.0,
        }
    }
}
